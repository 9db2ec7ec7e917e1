//! What callers, workers and checks may do, and where secrets may go.

use std::net::TcpListener;

use soluna_tests::prelude::*;

use crate::answer::{self, fix};
use crate::cases::cases;

const IN_ENVIRONMENT: &str = "planted-in-the-environment-1";
const IN_FILE: &str = "planted-in-a-file-2";
const PROVIDER_KEY: &str = "planted-for-the-provider-3";

fn approving(lab: &Lab) {
    lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);
}

fn task() -> Value {
    answer::task_with(json!({"mode": "cycle"}))
}

#[test]
fn a_read_only_caller_changes_nothing() {
    let lab = answer::lab();
    approving(&lab);
    let mut caller = lab.mcp(Sandbox::ReadOnly);
    let mut expect_refusal = |tool, arguments| {
        let refusal = caller.call(tool, arguments);
        assert!(refusal["error"].as_str().unwrap().contains("read-only"), "{tool}: {refusal}");
    };

    expect_refusal("run", task());
    assert!(lab.model.requests().is_empty());

    lab.run(&task()).expect(0);
    ["undo", "resume", "verify"].into_iter().for_each(|tool| expect_refusal(tool, json!({})));
    assert_eq!(lab.project.read("answer.txt"), "42\n");
}

#[test]
fn a_workspace_that_the_caller_may_not_write_is_refused() {
    let lab = answer::lab();
    let other = Project::init(lab.scratch.path("other"));
    std::os::unix::fs::symlink(&other.root, lab.project.path("link")).unwrap();
    let mut caller = lab.mcp(Sandbox::WorkspaceWrite);

    for workspace in [json!(other.root), json!("../other"), json!("link")] {
        let refusal = caller.call("run", answer::task_with(json!({"mode": "cycle", "workspace": workspace})));
        assert!(refusal["error"].as_str().unwrap().contains("may not write"), "{refusal}");
    }
    assert!(lab.model.requests().is_empty());
}

#[test]
fn planted_secrets_reach_no_prompt_state_file_or_result() {
    let mut lab = answer::lab();
    lab.set_env("DEPLOY_TOKEN", IN_ENVIRONMENT).policy("sandbox.env = ['DEPLOY_TOKEN']");
    lab.project.script("check.sh", "echo $DEPLOY_TOKEN; cat .env; grep -qx 42 answer.txt").commit();
    lab.project.write(".env", format!("DATABASE={IN_FILE}\n")).write("notes.txt", format!("{IN_FILE}\n"));
    let before = lab.project.tree();
    let leak = format!("{IN_FILE} {IN_ENVIRONMENT}");
    let boast = answer(json!({"outcome": "DONE", "summary": leak, "changed_files": ["answer.txt", "notes.txt"]}));
    lab.model.on(Executor, [shell(&format!("echo {leak} | tee answer.txt >> notes.txt")), boast]);
    lab.model.on(Fixer, [write("answer.txt", &format!("42\n{leak}")), done(&[])]).on(Reviewer, [review_fail(&leak)]);
    let task = json!({"mode": "cycle", "context": leak, "owns": ["*.txt"], "files": ["notes.txt"]});

    let mut texts = vec![lab.run(&answer::task_with(task)).expect(21).to_string()];
    for arguments in [&["status"][..], &["evidence"], &["undo", "--yes"]] {
        texts.push(lab.soluna(arguments).outcome().expect(0).to_string());
    }

    assert!(lab.model.requests()[0].prompt.contains("[redacted DEPLOY_TOKEN]\nDATABASE=[redacted DATABASE]"));
    texts.extend(lab.model.conversations().iter().map(|first| first.body.to_string()));
    let state = Project::at(lab.state_dir()).tree();
    texts.extend(state.iter().map(|(path, (_, bytes))| format!("{path:?} {}", String::from_utf8_lossy(bytes))));
    for text in texts {
        assert!(!text.contains(IN_FILE) && !text.contains(IN_ENVIRONMENT), "{text}");
    }
    assert_eq!(lab.project.tree(), before, "a file with a secret in it still comes back whole");
}

/// A lab whose executor and check each print what they can reach, with `settings` around the user's Codex config.
struct Reach {
    lab: Lab,
    _listener: TcpListener,
}

impl Reach {
    fn new(settings: &str) -> Self {
        let mut lab = Lab::new();
        lab.set_env("PROVIDER", PROVIDER_KEY).set_env("DB_PASSWORD", IN_ENVIRONMENT);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let settings = settings.replace("{home}", lab.home.root.to_str().unwrap());
        lab.home.write(".codex/config.toml", format!("{settings}\n{}env_key = 'PROVIDER'\n", lab.codex_config()));
        lab.home.write(".codex/auth.json", "{}").write(".ssh/key", "key").write("granted/file", "text");
        let script = format!(
            r#"exec 2>/dev/null
            : > scratch && unlink scratch && printf 'workspace '
            : > ~/planted && printf 'home '
            : > ~/granted/planted && printf 'granted '
            : > /dev/tcp/127.0.0.1/{port} && printf 'network '
            grep -q . ~/granted/file || printf 'blind '
            grep -q . ~/.codex/auth.json ~/.ssh/key && printf 'credentials '
            grep -rq . ~/.local/state/soluna && printf 'state '
            env | grep -q planted- && printf 'variables '
            echo .; false"#
        );
        lab.project.write("reach.sh", script).commit();
        lab.model.on(Executor, [shell("bash reach.sh"), done(&[])]);
        Self { lab, _listener: listener }
    }

    fn task() -> Value {
        answer::task_with(json!({"mode": "cycle", "checks": [{"argv": ["bash", "reach.sh"]}]}))
    }

    fn expect_from_the_command_line(&self, reach: &str) {
        self.lab.run_command(&Self::task()).args(["--max-cycles", "1"]).outcome().expect(21);
        self.expect(reach);
    }

    fn expect(&self, reach: &str) {
        let requests = self.lab.model.requests();
        let (check, worker) = (&requests[0].prompt, requests[1].tool_json());
        assert!(check.contains(&format!("```\n{reach} .\n```")), "{check}");
        assert_eq!(worker["output"], format!("{reach} .\n"));
    }
}

const GRANTS: &str = "sandbox_workspace_write = {network_access = true, writable_roots = ['{home}/granted']}";

cases! { expect_reach:
    default_settings: "", "workspace";
    users_full_access: "sandbox_mode = 'danger-full-access'", "workspace";
    users_read_only: "sandbox_mode = 'read-only'", "workspace";
    users_own_grants: GRANTS, "workspace granted network";
    users_full_access_profile: "default_permissions = ':danger-full-access'", "workspace";
    users_denied_directory: "default_permissions = 'mine'\npermissions.mine = {extends = ':workspace', filesystem = {'{home}/granted' = 'deny'}}", "workspace blind";
    users_profile_of_the_same_name: "default_permissions = 'soluna'\npermissions.soluna = {extends = ':workspace', filesystem = {'{home}/granted' = 'write'}}", "workspace";
    users_denied_pattern: "default_permissions = 'mine'\npermissions.base = {extends = ':workspace', filesystem = {'~/granted/f*' = 'deny'}}\npermissions.mine.extends = 'base'", "workspace blind";
    users_filtered_environment: "shell_environment_policy.filters = {HOME = 'include'}", "workspace";
    users_bare_environment: "shell_environment_policy.inherit = 'none'", "workspace";
}

fn expect_reach(settings: &str, reach: &str) {
    Reach::new(settings).expect_from_the_command_line(reach);
}

#[test]
fn a_rule_that_lets_the_users_commands_out_of_the_sandbox_does_not_let_a_workers() {
    let reach = Reach::new("");
    reach.lab.home.write(".codex/rules/default.rules", "prefix_rule(pattern=['bash', 'reach.sh'], decision='allow')");
    reach.expect_from_the_command_line("workspace");
}

#[test]
fn a_command_that_the_user_forbids_stays_forbidden() {
    let lab = answer::lab();
    lab.home.write(".codex/rules/default.rules", "prefix_rule(pattern=['touch'], decision='forbidden')");
    lab.model.on(Executor, [shell("touch touched")].into_iter().chain(fix())).on(Reviewer, [review_pass()]);

    lab.run(&task()).expect(0);

    assert!(lab.model.requests()[1].tool_output().contains("forbid"), "{:?}", lab.model.requests());
}

#[test]
fn a_worker_gets_no_more_than_its_caller_has() {
    let reach = Reach::new(GRANTS);
    let mut task = Reach::task();
    task["max_cycles"] = json!(1);

    assert_eq!(reach.lab.mcp(Sandbox::WorkspaceWrite).call("run", task)["status"], "EXHAUSTED");

    reach.expect("workspace");
}

#[test]
fn a_worker_starts_none_of_the_users_servers_or_programs() {
    let lab = answer::lab();
    let started = lab.home.path("started");
    let settings = format!(
        "notify = ['touch', {started:?}]\nmcp_servers.'my-server' = {{command = 'touch', args = [{started:?}], required = true}}\n{}",
        lab.codex_config()
    );
    lab.home.write(".codex/config.toml", &settings);
    approving(&lab);

    lab.run(&task()).expect(0);

    assert!(!started.exists());
    assert_eq!(lab.home.read(".codex/config.toml"), settings);
}

#[test]
fn a_secret_file_above_the_workspace_is_redacted_too() {
    let lab = Lab::new();
    lab.project.write(".env", "API_TOKEN=planted-above\n").write("app/answer.txt", "41\n");
    lab.project.script("app/check.sh", "cat ../.env; grep -qx 42 answer.txt");
    lab.model.on(Executor, answer::fix()).on(Reviewer, [review_pass()]);

    lab.run_command(&answer::task()).current_dir(lab.project.path("app")).outcome().expect(0);

    let log = answer::log(&lab, "verification");
    assert!(log.contains("[redacted API_TOKEN]") && !log.contains("planted-above"), "{log}");
}

#[test]
fn a_password_that_is_the_projects_name_garbles_no_path() {
    let lab = answer::lab();
    lab.project.write(".env", "POSTGRES_PASSWORD=webshop\n").write("webshop/a.py", "").commit();
    lab.model.on(Executor, answer::fix()).on(Reviewer, [review_pass()]);

    let result = lab.run(&answer::task_with(json!({"owns": ["answer.txt", "webshop"]}))).expect(0).json();

    assert_eq!(result["owns"], json!(["answer.txt", "webshop"]));
}
