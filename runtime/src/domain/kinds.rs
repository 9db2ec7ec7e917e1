//! What a file is, as far as its path tells.

use super::path::RelPath;
use super::words::Words;

const SECRET_NAMES: Words = Words(
    ".env .envrc .netrc .npmrc .pypirc .pgpass .git-credentials .dev.vars id_rsa id_dsa id_ecdsa id_ed25519 \
     credentials credentials.json secrets.json secrets.yaml secrets.yml secrets.toml service-account.json",
);
const SECRET_EXTENSIONS: Words = Words("env pem key p12 pfx jks keystore");
const TEMPLATE_EXTENSIONS: Words = Words("example sample template dist defaults");

/// Hashed and fenced, but never copied or quoted.
pub fn is_secret(path: &RelPath) -> bool {
    let (name, extension) = (path.name().to_lowercase(), path.extension().to_lowercase());
    SECRET_NAMES.has(&name)
        || SECRET_EXTENSIONS.has(&extension)
        || (name.starts_with(".env.") && !TEMPLATE_EXTENSIONS.has(&extension))
}

/// Instructs the next worker or Soluna itself, so a writer could use it to brief its own reviewer.
pub fn briefing_name(path: &RelPath) -> Option<&'static str> {
    let names = ["AGENTS.md", "AGENTS.override.md", ".codex", ".soluna.toml"];
    names.into_iter().find(|name| path.as_str().split('/').any(|part| part.eq_ignore_ascii_case(name)))
}

/// The manifests that may own this file, if it is a lockfile.
pub fn manifests_of(path: &RelPath) -> &'static [&'static str] {
    match path.name() {
        "Cargo.lock" => &["Cargo.toml"],
        "package-lock.json" | "npm-shrinkwrap.json" | "pnpm-lock.yaml" | "yarn.lock" | "bun.lock" | "bun.lockb" => {
            &["package.json"]
        }
        "uv.lock" | "poetry.lock" | "pdm.lock" => &["pyproject.toml"],
        "Pipfile.lock" => &["Pipfile"],
        "go.sum" | "go.work.sum" => &["go.mod"],
        "Gemfile.lock" => &["Gemfile"],
        "composer.lock" => &["composer.json"],
        "mix.lock" => &["mix.exs"],
        "pubspec.lock" => &["pubspec.yaml"],
        "deno.lock" => &["deno.json", "package.json"],
        _ => &[],
    }
}

const SOURCE_EXTENSIONS: Words = Words(
    "rs py pyi pth js mjs cjs jsx ts mts cts tsx vue svelte go c h cc cpp hpp java kt scala cs swift rb php ex exs hs \
     pl pm lua zig dart sh bash sql toml ini cfg yaml yml mk cmake gradle md",
);

/// Code, configuration or documentation: something that people write and that tools obey.
pub fn is_source(path: &RelPath) -> bool {
    SOURCE_EXTENSIONS.has(path.extension()) || is_check_configuration(path)
}

const ARTIFACT_EXTENSIONS: Words = Words("tsbuildinfo lcov gcda gcno gcov prof profraw profdata o a pyc class");
const ARTIFACT_STEMS: Words = Words(".coverage coverage cover.out junit test-results test_results lcov .eslintcache");

/// Named the way that compilers and test runners name their output.
pub fn is_artifact(path: &RelPath) -> bool {
    let has_stem =
        |stem: &str| path.name().strip_prefix(stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    is_log(path)
        || ARTIFACT_EXTENSIONS.has(path.extension())
        || (ARTIFACT_STEMS.iter().any(has_stem) && !is_source(path))
}

pub fn is_log(path: &RelPath) -> bool {
    path.extension() == "log" || path.name() == "nohup.out"
}

/// What editors and file managers leave beside an open file.
pub fn is_litter(path: &RelPath) -> bool {
    let name = path.name();
    name == ".DS_Store"
        || name.starts_with(".#")
        || (name.starts_with('.') && matches!(path.extension(), "swp" | "swo"))
}

const SAMPLE_DIRECTORIES: Words = Words("fixture fixtures __fixtures__ testdata");

/// A manifest there is data or documentation, whose requirements no check runs against.
pub fn is_sample(path: &RelPath) -> bool {
    let directory = path.split().0;
    matches!(directory, "doc" | "docs") || directory.split('/').any(|name| SAMPLE_DIRECTORIES.has(name))
}

const TEST_DIRECTORIES: Words = Words("test tests testing spec specs __tests__ __snapshots__ testdata e2e t");
const TEST_WORDS: Words = Words("test tests spec check checks");

pub fn is_test(path: &RelPath) -> bool {
    let (directory, name) = path.split();
    let stem = name.split('.').next().unwrap_or(name);
    directory.split('/').any(|part| TEST_DIRECTORIES.has(&part.to_lowercase()))
        || name.split(['.', '_', '-']).any(|word| TEST_WORDS.has(word))
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
}

const CHECK_CONFIGURATION: Words = Words(
    "conftest.py pytest.ini tox.ini setup.cfg pyproject.toml noxfile.py sitecustomize.py .coveragerc mypy.ini \
     ruff.toml package.json Cargo.toml clippy.toml Makefile GNUmakefile makefile justfile CMakeLists.txt pom.xml \
     build.gradle build.gradle.kts Rakefile .rspec phpunit.xml .soluna.toml .gitlab-ci.yml",
);
const CHECK_CONFIGURATION_STEMS: Words = Words(
    "jest.config vitest.config vite.config playwright.config eslint.config .eslintrc .mocharc .golangci tsconfig",
);

/// Decides which checks run and how strict they are.
pub fn is_check_configuration(path: &RelPath) -> bool {
    let (directory, name) = path.split();
    CHECK_CONFIGURATION.has(name)
        || CHECK_CONFIGURATION_STEMS.iter().any(|stem| name.starts_with(stem) && !name.ends_with(".tsbuildinfo"))
        || [".github/workflows", ".cargo"].iter().any(|known| directory.ends_with(known))
}
