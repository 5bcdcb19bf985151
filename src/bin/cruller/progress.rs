//! A line on standard error that shows how far a long run has come, if that is a terminal.

use std::borrow::Cow;
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A bar for `steps` steps, which goes when it is dropped. No thread redraws it, so that it cannot
/// disturb what is being timed.
pub fn bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
    let bar = ProgressBar::new(steps as u64).with_style(style.expect("the template is valid"));
    SCREEN.add(bar.with_finish(ProgressFinish::AndClear))
}

/// A sign of life for work whose length is unknown, until it is dropped.
pub fn spinner(message: impl Into<Cow<'static, str>>) -> ProgressBar {
    const TICK: std::time::Duration = std::time::Duration::from_millis(200);
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let spinner = SCREEN.add(spinner.with_message(message));
    spinner.enable_steady_tick(TICK);
    spinner
}

/// Takes any bar off the screen while `print` runs.
pub fn aside<T>(print: impl FnOnce() -> T) -> T {
    SCREEN.suspend(print)
}
