//! For random configs and random edits, uninstall removes Soluna's settings and keeps the user's.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;
use soluna_tests::prelude::*;
use toml_edit::{DocumentMut, Item, Table};

use crate::support::*;

/// Settings that Codex accepts, most of them in tables that Soluna writes to as well.
const THEIRS: [&str; 10] = [
    "model = 'theirs'",
    "developer_instructions = \"\"\"\n[agents.soluna_fixer]\n# 好\"\"\"",
    "agents.max_threads = 3",
    "agents.mine.description = 'Mine'",
    "plugins.'other@elsewhere'.enabled = false",
    "plugins.'soluna@soluna'.mcp_servers.soluna.tools.undo.approval_mode = 'prompt'",
    "marketplaces.elsewhere.source = '/elsewhere'",
    "hooks.Stop = [{ hooks = [{ type = 'command', command = 'true' }] }]",
    "projects.'/a b.c'.trust_level = 'trusted'",
    "tui.animations = false",
];

#[derive(Clone, Copy, Debug)]
enum Form {
    Section,
    Dotted,
    Inline,
}

#[derive(Clone, Debug)]
enum Edit {
    Set(&'static str),
    /// Writes every table again, Soluna's too, each in the next of these forms.
    Rewrite(Vec<Form>),
    /// Puts a comment above the nth section.
    Comment(usize),
    Reinstall,
}

fn forms() -> impl Strategy<Value = Vec<Form>> {
    vec(prop_oneof![3 => Just(Form::Section), 1 => Just(Form::Dotted), 1 => Just(Form::Inline)], 1..8)
}

fn edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        3 => proptest::sample::select(&THEIRS[..]).prop_map(Edit::Set),
        2 => forms().prop_map(Edit::Rewrite),
        2 => (0..20usize).prop_map(Edit::Comment),
        1 => Just(Edit::Reinstall),
    ]
}

fn set(settings: &mut Value, line: &str) {
    fn overlay(base: &mut Value, top: Value) {
        match top {
            Value::Object(top) => top.into_iter().for_each(|(key, value)| overlay(&mut base[key], value)),
            leaf => *base = leaf,
        }
    }
    overlay(settings, toml_edit::de::from_str(line).unwrap());
}

fn write(settings: &Value, forms: &[Form]) -> String {
    fn reform(table: &mut Table, forms: &mut impl Iterator<Item = Form>) {
        for (_, item) in table.iter_mut() {
            let form = forms.next().unwrap();
            *item = match (form, std::mem::take(item).into_table()) {
                (Form::Inline, Ok(table)) => toml_edit::value(table.into_inline_table()),
                (_, Ok(mut table)) => {
                    table.set_dotted(matches!(form, Form::Dotted));
                    reform(&mut table, forms);
                    Item::Table(table)
                }
                (Form::Section, Err(other)) => other.into_array_of_tables().map_or_else(|other| other, Item::from),
                (_, Err(other)) => other,
            };
        }
    }
    let mut document: DocumentMut = toml_edit::ser::to_document(settings).unwrap();
    reform(&mut document, &mut forms.iter().copied().cycle());
    document.to_string()
}

#[test]
fn uninstall_removes_ours_and_keeps_theirs() {
    let config = ProptestConfig {
        cases: 16,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..ProptestConfig::default()
    };
    proptest!(config, |(start in subsequence(&THEIRS[..], 0..8), forms in forms(), edits in vec(edit(), 0..5), windows: bool)| {
        let lab = Lab::new();
        let save = |text: &str| {
            let plain = text.trim_start_matches('\u{feff}').replace('\r', "");
            lab.set_config(if windows { format!("\u{feff}{}", plain.replace('\n', "\r\n")) } else { plain });
        };
        let mut theirs = json!({});
        start.iter().for_each(|line| set(&mut theirs, line));
        save(&format!("# mine\n{}", write(&theirs, &forms)));
        let (original, mut comments) = (lab.config(), 1);
        lab.succeed(INSTALL);

        for edit in &edits {
            let mut settings = lab.settings();
            match edit {
                Edit::Set(line) => {
                    set(&mut theirs, line);
                    set(&mut settings, line);
                    save(&write(&settings, &forms));
                    comments = 0;
                }
                Edit::Rewrite(forms) => {
                    save(&write(&settings, forms));
                    comments = 0;
                }
                Edit::Comment(nth) => {
                    let mut text = lab.config();
                    let sections = text.match_indices("\n[").filter(|(at, _)| text[..*at].matches("\"\"\"").count().is_multiple_of(2));
                    let sections: Vec<_> = sections.map(|(at, _)| at + 1).chain([text.len()]).collect();
                    text.insert_str(sections[nth % sections.len()], "# mine\n");
                    save(&text);
                    comments += 1;
                }
                Edit::Reinstall => drop(lab.succeed(INSTALL).says("already installed")),
            }
        }
        lab.succeed(&["uninstall"]);

        let config = lab.config();
        let plain = |value: &Value| value.to_string().replace("\\r", "").parse::<Value>().unwrap();
        prop_assert_eq!(plain(&lab.settings()), theirs, "{}", config);
        prop_assert_eq!(config.matches("# mine").count(), comments, "{}", config);
        prop_assert_eq!(config.starts_with('\u{feff}'), windows);
        prop_assert_eq!(config.matches("\r\n").count(), if windows { config.matches('\n').count() } else { 0 });
        if edits.iter().all(|edit| matches!(edit, Edit::Reinstall)) {
            prop_assert_eq!(config, original);
        }
    });
}
