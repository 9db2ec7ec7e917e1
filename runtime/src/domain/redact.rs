//! Finds the values of secrets, and replaces them by their names in anything that is kept or shown.

use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

use super::words::Words;

/// Shorter values would turn up in ordinary text.
const SHORTEST: usize = 6;
const SECRET_WORDS: Words = Words("KEY TOKEN SECRET PASS PWD CREDENTIAL AUTH PRIVATE COOKIE DSN SALT WEBHOOK");
const HARMLESS_WORDS: Words = Words("AUTHOR KEYMAP KEYBOARD KEYRING GOPRIVATE PASSENV KEYS_DIR");
const PLACEHOLDERS: Words =
    Words("secret password postgres changeme example default development production testing localhost");

/// Secret values, each with the name it was found under.
#[derive(Clone, Default)]
pub struct Secrets(BTreeMap<String, String>);

impl Secrets {
    /// Takes the value of an environment variable, if its name or its form says that it is a secret.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let upper = name.to_uppercase();
        let mentions = |words: &Words| words.iter().any(|word| upper.contains(word));
        let is_directory = matches!(name, "PWD" | "OLDPWD");
        if mentions(&SECRET_WORDS) && !mentions(&HARMLESS_WORDS) && !is_directory && !is_path(value) {
            self.add(name, value);
        }
        if let Some(password) = url_password(value) {
            self.add(&format!("{name} password"), password);
        }
    }

    /// Drops `value`, which is out in the open. Redacting it would only garble the paths that it is in.
    pub fn forget(&mut self, value: &str) {
        self.0.remove(value);
    }

    /// Takes the values in a secret file: of `NAME=value` and `"name": "value"` lines, and of key material.
    pub fn add_file(&mut self, file: &str, text: &str) {
        // A certificate is public, and a bundle of them is long.
        if text.contains("-----BEGIN CERTIFICATE") && !text.contains("PRIVATE KEY") {
            return;
        }
        if let Ok(json @ Value::Object(_)) = serde_json::from_str(text) {
            return self.add_json(file, &json);
        }
        for (number, line) in text.lines().map(str::trim).enumerate() {
            let password = match file {
                ".netrc" => line.split_whitespace().skip_while(|word| *word != "password").nth(1),
                ".pgpass" => line.splitn(5, ':').nth(4),
                ".git-credentials" => url_password(line),
                _ => None,
            };
            password.into_iter().for_each(|password| self.add(&format!("{file} password"), password));
            // npm's names have a colon in them.
            let separators: &[char] = if file == ".npmrc" { &['='] } else { &['=', ':'] };
            let pair = line.split_once(separators).filter(|(_, value)| !value.trim_matches('=').is_empty());
            match pair {
                Some((name, value)) => self
                    .add_setting(name.rsplit([' ', '#']).find(|word| !word.is_empty()).unwrap_or(file), unquote(value)),
                None if line.starts_with(['#', '-', '[']) => {}
                None => self.add_setting(&format!("{file}:{}", number + 1), line),
            }
        }
    }

    fn add_json(&mut self, name: &str, json: &Value) {
        match json {
            Value::String(value) => value.lines().for_each(|line| self.add_setting(name, line)),
            Value::Array(items) => items.iter().for_each(|item| self.add_json(name, item)),
            Value::Object(fields) => fields.iter().for_each(|(name, field)| self.add_json(name, field)),
            _ => {}
        }
    }

    /// In a secret file any name may hold a secret, but `NODE_ENV=production` does not.
    fn add_setting(&mut self, name: &str, value: &str) {
        self.add_variable(name, value);
        let value = value.strip_prefix("Bearer ").or(value.strip_prefix("Basic ")).unwrap_or(value);
        let address = value.contains("://") && !value.contains(['@', '?']);
        if looks_random(value) && !address && !is_path(value) && !value.contains(' ') {
            self.add(name, value);
        }
    }

    fn add(&mut self, name: &str, value: &str) {
        if value.len() >= SHORTEST && !PLACEHOLDERS.has(&value.to_lowercase()) {
            let name: String =
                name.chars().filter(|character| character.is_alphanumeric() || "_-.: ".contains(*character)).collect();
            let escaped = Value::from(value).to_string();
            self.0.entry(value.to_owned()).or_insert_with(|| name.clone());
            self.0.entry(escaped[1..escaped.len() - 1].to_owned()).or_insert(name);
        }
    }
}

fn looks_random(value: &str) -> bool {
    let has = |kind: fn(&u8) -> bool| value.as_bytes().iter().any(kind);
    // Such as `us-east-1`.
    let is_slug = value.contains(['-', '.']) && !has(u8::is_ascii_uppercase);
    let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) && !is_slug;
    value.len() >= 16 || (value.len() >= 8 && is_mixed)
}

fn is_path(value: &str) -> bool {
    let plain = |name: &str| name.len() < 24 && !name.contains(['+', '=']);
    ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start)) && value.split('/').all(plain)
}

fn url_password(value: &str) -> Option<&str> {
    let (user, _) = value.split_once("://")?.1.split('/').next()?.rsplit_once('@')?;
    // A token may stand in for the user's name.
    user.split_once(':').map(|(_, password)| password).or(looks_random(user).then_some(user))
}

fn unquote(value: &str) -> &str {
    let value = value.trim();
    let quoted = |quote: char| Some(value.strip_prefix(quote)?.rsplit_once(quote)?.0);
    quoted('"').or_else(|| quoted('\'')).unwrap_or_else(|| value.split(" #").next().unwrap_or(value).trim())
}

/// Swaps secret values and their markers, in either direction.
#[derive(Clone)]
pub struct Redactor {
    values: Vec<String>,
    markers: Vec<String>,
    finder: AhoCorasick,
}

impl Default for Redactor {
    fn default() -> Self {
        Self::new(Secrets::default())
    }
}

impl Redactor {
    pub fn new(secrets: Secrets) -> Self {
        let mut uses = BTreeMap::<String, u32>::new();
        let marker = |name: String| match *uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => format!("[redacted {name}]"),
            count => format!("[redacted {name} #{count}]"),
        };
        let (values, names): (Vec<_>, Vec<_>) = secrets.0.into_iter().unzip();
        Self { finder: finder(&values), markers: names.into_iter().map(marker).collect(), values }
    }

    pub fn finds(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.finder.is_match(bytes.as_ref())
    }

    pub fn text(&self, text: &str) -> String {
        self.finder.replace_all(text, &self.markers)
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.finder.replace_all_bytes(bytes, &self.markers)
    }

    /// Undoes [`Self::bytes`], for as long as the secrets are what they were.
    pub fn reveal(&self, bytes: &[u8]) -> Vec<u8> {
        finder(&self.markers).replace_all_bytes(bytes, &self.values)
    }
}

fn finder(patterns: &[String]) -> AhoCorasick {
    let built = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
    built.expect("secret files are read only up to a size that the automaton can hold")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_ordinary_settings_stay() {
        let mut secrets = Secrets::default();
        secrets.add_variable("DB_PASSWORD", "opensesame");
        secrets.add_variable("SSH_AUTH_SOCK", "/run/agent");
        secrets.add_file(".env", "NODE_ENV=production\r\nexport STRIPE = \"sk_live_12\" # x");
        secrets.add_file(".env", "DB=postgres://u:hunter22@db/x\nURL=http://localhost:3000");
        secrets.add_variable("PWD", "/srv/customer-billing-service-api");
        secrets.add_file(".env", "AWS_REGION=us-east-1");
        let redactor = Redactor::new(secrets);
        assert!(!redactor.finds("us-east-1 /srv/customer-billing-service-api"));
        let text = "opensesame /run/agent production sk_live_12 hunter22 http://localhost:3000";
        let redacted = redactor.text(text);
        assert_eq!(
            redacted,
            "[redacted DB_PASSWORD] /run/agent production [redacted STRIPE] [redacted DB password] \
             http://localhost:3000"
        );
        assert_eq!(redactor.reveal(redacted.as_bytes()), text.as_bytes());
    }

    #[test]
    fn each_kind_of_secret_file_gives_up_its_token() {
        for (file, line, is_secret) in [
            (".npmrc", "//packages.invalid/:_authToken=opensesame", true),
            (".netrc", "machine db.invalid login me password opensesame", true),
            (".pgpass", "localhost:5432:db:me:opensesame", true),
            (".git-credentials", "https://me:opensesame@git.invalid", true),
            (".env", "DB=postgres://opensesame@localhost/db", false),
        ] {
            let mut secrets = Secrets::default();
            secrets.add_file(file, line);
            assert_eq!(Redactor::new(secrets).finds("opensesame"), is_secret, "{line}");
        }
        let mut secrets = Secrets::default();
        secrets.add_file(".env", "HEADER='Bearer a1b2c3d4e5'");
        assert!(Redactor::new(secrets).finds("a1b2c3d4e5"));
    }
}
