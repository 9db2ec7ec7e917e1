//! Rebuilds the installer when a file that it embeds is changed, added or removed.

fn main() {
    for directory in ["marketplace", "skills", "dsh"] {
        println!("cargo::rerun-if-changed=../{directory}");
    }
}
