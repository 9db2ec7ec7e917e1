//! The embedded marketplace, skill and DSH bundle, filled in for this machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};
use serde_json::{Value, json};

use crate::VERSION;
use crate::disk::{self, Node, Tree};
use crate::site::Site;

static MARKETPLACE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../marketplace");
static SKILLS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../skills");
const BUNDLE: [(&str, &str); 3] = [
    ("package.json", include_str!("../../dsh/package.json")),
    ("cordis.patch.yml", include_str!("../../dsh/cordis.patch.yml")),
    ("index.js", include_str!("../../dsh/index.js")),
];

/// The plugin's directory within the marketplace.
pub const PLUGIN: &str = "plugins/soluna";

/// An agent that a commander can start for the native backend.
pub struct Role {
    pub name: String,
    pub description: String,
    /// Within the marketplace.
    pub file: PathBuf,
}

pub fn roles() -> Result<Vec<Role>> {
    let role = |file: &include_dir::File| {
        let document: toml_edit::DocumentMut = file.contents_utf8()?.parse().ok()?;
        Some(Role {
            name: file.path().file_stem()?.to_str()?.to_owned(),
            description: document.get("description")?.as_str()?.to_owned(),
            file: file.path().to_owned(),
        })
    };
    let files = MARKETPLACE.get_dir("agents").into_iter().flat_map(Dir::files);
    files.map(|file| role(file).with_context(|| format!("{} is not a role", file.path().display()))).collect()
}

/// The Codex marketplace. Its server is passed the `forwarded` variables.
pub fn marketplace(site: &Site, forwarded: &BTreeSet<String>) -> Result<Tree> {
    let plugin = site.marketplace().join(PLUGIN);
    let mut tree = Tree::new();
    unfold(&MARKETPLACE, &site.marketplace(), &mut tree);
    unfold(&SKILLS, &plugin.join("skills"), &mut tree);
    fill(&mut tree, &plugin.join(".codex-plugin/plugin.json"), |manifest| manifest["version"] = json!(VERSION))?;
    fill(&mut tree, &plugin.join(".mcp.json"), |servers| {
        let server = &mut servers["mcpServers"]["soluna"];
        server["command"] = json!(site.runtime());
        server["env"] = json!(site.pins());
        server["env"][soluna::codex::FORWARDED] = json!(Vec::from_iter(forwarded.iter().cloned()).join(" "));
        server["env_vars"] = json!(forwarded);
    })?;
    Ok(tree)
}

/// The DSH bundle, with the `runtime.json` from which it learns its tools.
pub fn bundle(site: &Site) -> Result<Tree> {
    let root = site.bundle();
    let mut tree: Tree = BUNDLE.map(|(name, text)| (root.join(name), Node::file(text, disk::READABLE))).into();
    fill(&mut tree, &root.join("package.json"), |manifest| manifest["version"] = json!(VERSION))?;
    let mut runtime = serde_json::to_value(soluna::tools::catalog())?;
    runtime["command"] = json!(site.runtime());
    runtime["env"] = json!(site.pins());
    tree.insert(root.join("runtime.json"), json_file(&runtime));
    Ok(tree)
}

fn unfold(directory: &Dir, root: &Path, tree: &mut Tree) {
    for entry in directory.entries() {
        match entry {
            DirEntry::Dir(inner) => unfold(inner, root, tree),
            DirEntry::File(file) => {
                drop(tree.insert(root.join(file.path()), Node::file(file.contents(), disk::READABLE)))
            }
        }
    }
}

fn fill(tree: &mut Tree, path: &Path, edit: impl FnOnce(&mut Value)) -> Result<()> {
    let template = tree.get(path).and_then(Node::bytes).unwrap_or_default();
    let mut value =
        serde_json::from_slice(template).with_context(|| format!("the template of {} is broken", path.display()))?;
    edit(&mut value);
    tree.insert(path.to_owned(), json_file(&value));
    Ok(())
}

fn json_file(value: &Value) -> Node {
    Node::file(format!("{value:#}\n"), disk::READABLE)
}
