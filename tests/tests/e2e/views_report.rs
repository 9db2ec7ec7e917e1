//! The report, as a real browser and a Markdown parser read it.

use pulldown_cmark::{Event, Options, Parser, Tag};
use soluna_tests::prelude::*;

use crate::views_scenes::{assert_in_order, packets};

/// Loads the latest report in Chromium at a phone's width, and evaluates `question` with its document as `page`.
fn ask_browser(lab: &Lab, question: &str) -> Value {
    let report = lab.soluna(&["report"]).outcome().expect(0).stdout.clone();
    // The page must be safe even without its policy, which would also keep the test from noticing.
    let source = json!(report.replace("Content-Security-Policy", "")).to_string().replace('<', "\\u003c");
    lab.scratch.write(
        "frame.html",
        format!(
            "<meta charset=utf-8><body><script>
            const frame = Object.assign(document.createElement('iframe'), {{width: 360, srcdoc: {source}}});
            frame.onload = () => {{
                const page = frame.contentDocument;
                const texts = selector => [...page.querySelectorAll(selector)].map(node => node.textContent);
                document.title = new URLSearchParams({{answer: JSON.stringify({question})}});
            }};
            document.body.append(frame);
            </script>"
        ),
    );
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --dump-dom";
    let mut chromium = lab.command("chromium", &quiet.split(' ').collect::<Vec<_>>());
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", lab.scratch.path("chromium").display()));
    let page = chromium.arg(lab.scratch.path("frame.html")).outcome().expect(0).stdout.clone();
    let title = page.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>")).expect(&page).0;
    serde_json::from_str(&url::form_urlencoded::parse(title.as_bytes()).next().unwrap().1).unwrap()
}

#[test]
fn markup_in_a_goal_a_path_or_a_diff_stays_text() {
    const MARKUP: &str =
        "\"'></title></pre><img src=x onerror=this.remove(document.title='ran')> [a](b) *c* `d` @e #1 http://f";
    const PATH: &str = "<img src=x>`*a*`.txt";
    let lab = Lab::new();
    let finding = json!([{"severity": "low", "location": MARKUP, "issue": MARKUP}]);
    lab.model.on(Executor, [write(PATH, MARKUP), done(&[PATH])]).on(
        Reviewer,
        [review(move |review| {
            (review["criteria"]["c1"]["evidence"], review["findings"]) = (json!(MARKUP), finding.clone());
        })],
    );
    let packets = json!([{"id": "only", "objective": MARKUP, "owns": ["*.txt"]}]);
    let checks = json!([{"argv": ["grep", "-F", MARKUP, PATH]}]);
    lab.run(&json!({"goal": MARKUP, "acceptance_criteria": [MARKUP], "checks": checks, "packets": packets})).expect(0);

    let seen = ask_browser(
        &lab,
        "{title: page.title, foreign: texts('img, script, a, [src], [onerror]'), goal: texts('h1'),
          criterion: texts('#criteria .prose'), path: texts('#diff summary code'), diff: texts('.diff .good'),
          output: texts('.output'), overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth}",
    );
    assert!(seen["title"].as_str().unwrap().starts_with("PASS: \"'></title>"), "{seen}");
    assert_eq!([&seen["foreign"], &seen["overflow"]], [&json!([]), &json!(0)]);
    assert_eq!([&seen["goal"][0], &seen["criterion"][0], &seen["criterion"][1], &seen["output"][0]], [MARKUP; 4]);
    assert_eq!([&seen["path"], &seen["diff"]], [&json!([PATH]), &json!([format!("+{MARKUP}")])]);

    let markdown = lab.soluna(&["report", "--markdown"]).outcome().expect(0).stdout.clone();
    let mut text = String::new();
    for event in Parser::new_ext(&markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match event {
            Event::Text(words) | Event::Code(words) => text += &words,
            Event::Start(Tag::Heading { .. } | Tag::Paragraph | Tag::List(_) | Tag::Item | Tag::Strong)
            | Event::End(_) => {}
            other => panic!("{other:?} in:\n{markdown}"),
        }
    }
    let unmentioned = MARKUP.replace("@e #1 http:/", "@\u{200b}e #\u{200b}1 http:/\u{200b}");
    assert_in_order(
        &text,
        &[&unmentioned, "PASS", &unmentioned, &unmentioned, "Open findings", "Changes", PATH, "Cost"],
    );
}

#[test]
fn a_report_shows_the_graph_the_timeline_and_each_cycles_findings() {
    let (lab, task) = packets();
    lab.run(&task).expect(0);

    let seen = ask_browser(
        &lab,
        "{nodes: texts('svg text'), edges: texts('svg path').length, rows: texts('.timeline .name'),
          fixers: texts('.track .fixer').length, verdicts: texts('#findings .badge'), findings: texts('#findings').join(),
          files: texts('#diff summary code'), workers: texts('.receipt tr:last-child td')[2]}",
    );

    assert_eq!(seen["nodes"], json!(["a", "done", "b", "done · 1 repair", "c", "done"]));
    assert_eq!(seen["rows"], json!(["baseline", "a", "b", "c", "check", "reviewer", "fixer", "check", "reviewer"]));
    assert_eq!([&seen["edges"], &seen["fixers"]], [3, 2]);
    assert_eq!([&seen["verdicts"], &seen["files"]], [&json!(["FAIL", "PASS"]), &json!(["a.txt", "b.txt", "c.txt"])]);
    assert_in_order(seen["findings"].as_str().unwrap(), &["Cycle 2", "c is terse", "Cycle 3", "No findings"]);
    assert_eq!(seen["workers"], "7");
}
