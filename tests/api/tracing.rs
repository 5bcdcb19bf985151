//! Builds and commands show as spans and on a timeline, and an idle context shows no activity.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use cruller::{Result, Source};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Metadata, Subscriber};

use crate::child::{assert_says, in_child};
use crate::support::{ADD, Add, Rig};

fn build_fill_and_overrun() -> Result<()> {
    let rig = Rig::cpu()?;
    let add: Add = rig.kernel(Source::new(ADD).name("a \"quoted\" é.cl").debug("generic"))?;
    let mut data = rig.ctx.svm::<i32>(4)?;
    rig.queue.fill(&mut data, 1)?;
    assert!(rig.queue.launch(&add, 5, (&mut data, 1))?.wait().is_err());
    rig.queue.finish().wait();
    Ok(())
}

/// Each span's name and fields.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<String>>>);

fn append_to(text: &mut String) -> impl FnMut(&Field, &dyn Debug) {
    move |field, value| write!(text, " {field}={value:?}").unwrap()
}

impl Subscriber for Spans {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_span()
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let (mut text, mut spans) = (span.metadata().name().to_owned(), self.0.lock().unwrap());
        span.record(&mut append_to(&mut text));
        spans.push(text);
        Id::from_u64(spans.len() as u64)
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        values.record(&mut append_to(&mut self.0.lock().unwrap()[span.into_u64() as usize - 1]));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn a_subscriber_sees_builds_and_commands() {
    let output = in_child(&[], || {
        let spans = Spans::default();
        tracing::subscriber::set_global_default(spans.clone()).unwrap();
        build_fill_and_overrun()?;
        eprintln!("{}", spans.0.lock().unwrap().join("\n"));
        Ok(())
    });
    assert_says(&output, 0, "build stage=load subject=add");
    assert_says(&output, 0, r#"command device=cpu name=fill outcome="complete""#);
    assert_says(&output, 0, r#"command device=cpu name=launch add outcome="failed""#);
}

#[test]
fn the_timeline_is_a_json_trace() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a timeline.json");
    let run = |path: &str| in_child(&[("CRULLER_TIMELINE", path)], build_fill_and_overrun);
    assert_says(&run(path.to_str().unwrap()), 0, "");
    let text = fs::read_to_string(&path).unwrap() + "]";
    let events: Vec<serde_json::Value> = serde_json::from_str(&text).unwrap();
    let slice = |name: &str| events.iter().find(|event| event["name"] == name).expect(name);
    let [build, fill, launch] = ["program a \"quoted\" é.cl", "fill", "launch add"].map(slice);
    let start = |slice: &serde_json::Value| slice["ts"].as_f64().unwrap();
    assert!(
        start(build) + build["dur"].as_f64().unwrap() <= start(fill)
            && start(fill) <= start(launch)
    );
    assert_ne!(build["tid"], fill["tid"]);
    assert_eq!((&launch["ph"], &launch["args"]["outcome"]), (&"X".into(), &"failed".into()));

    assert_says(&run("/no/such/folder.json"), 1, "CRULLER_TIMELINE: could not write /no/such");
}

/// How often the library's threads have left a core, and the clock ticks that they have run for.
fn activity() -> Vec<String> {
    let read = |task: fs::DirEntry| {
        let status = fs::read_to_string(task.path().join("status")).ok()?;
        let switches: String =
            status.lines().filter(|line| line.contains("ctxt_switches")).collect();
        let stat = fs::read_to_string(task.path().join("stat")).ok()?;
        let ticks: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).collect();
        status.lines().next()?.contains("cruller").then(|| format!("{switches} {ticks:?}"))
    };
    fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(read).collect()
}

fn an_idle_context_stays_asleep(rig: Rig) -> Result<()> {
    let output = in_child(&[], || {
        let (add, mut data): (Add, _) = (rig.kernel(ADD)?, rig.ctx.svm(1000)?);
        let launched = rig.queue.launch(&add, 1000, (&mut data, 1))?;
        futures::executor::block_on(launched.with_timeout(Duration::from_secs(600)))?;
        add.optimised().wait();
        let is_still = |_| {
            let before = activity();
            thread::sleep(Duration::from_millis(100));
            !before.is_empty() && before == activity()
        };
        assert!((0..50).any(is_still), "the threads never came to rest");
        Ok(())
    });
    assert_says(&output, 0, "");
    Ok(())
}

on_every_device!(an_idle_context_stays_asleep);
