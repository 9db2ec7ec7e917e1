//! Receipts that earlier releases stored. Each format keeps a sample in `tests/stored`, which never changes.

use soluna_tests::binaries;
use soluna_tests::prelude::*;

use crate::support::*;

#[test]
fn a_receipt_of_format_1_gives_the_config_back() {
    let (lab, sample) = (Lab::new(), Project::at(binaries::checkout().join("tests/stored/format-1/installation")));
    let here = |name| sample.read(name).replace("{home}", lab.home.root.to_str().unwrap());
    lab.set_config(here("config.toml")).home.write(lab.data("receipt.json"), here("receipt.json"));

    lab.succeed(&["uninstall"]);

    assert_eq!(lab.config(), "# Mine\nmodel = 'before'\n");
    assert!(!lab.data("").exists());
}
