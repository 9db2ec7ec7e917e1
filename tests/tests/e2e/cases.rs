//! Tables of cases, each of which is a test of its own.

/// `cases! { check: name: arguments; … }` makes each line a test that calls `check(arguments)`.
macro_rules! cases {
    ($check:ident: $($name:ident: $($argument:expr),+;)+) => {$(
        #[test]
        fn $name() {
            $check($($argument),+);
        }
    )+};
}
pub(crate) use cases;
