//! A service that runs requests at once, each in a tokio task with a deadline of its own.
//!
//! It follows links in a shared table. One request starts outside the table and another on a
//! cycle. Each of those fails alone, and the table and the device stay good for the rest.
#![forbid(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use cruller::{Context, In, InOut, Kernel, Queue, Source, Svm};

const SOURCE: &str = "\
kernel void count_links(global const int *next, int at, global int *links) {
    for (; at != 0; at = next[at])
        ++*links;
}";

struct Service {
    ctx: Context,
    queue: Queue,
    count_links: Kernel<(In<i32>, i32, InOut<i32>)>,
    next: Svm<i32>,
}

impl Service {
    async fn start(next: &[i32]) -> cruller::Result<Self> {
        let ctx = Context::new()?;
        let program = ctx.build(Source::new(SOURCE).name("links.cl")).await?;
        let count_links = program.kernel("count_links")?;
        Ok(Self { queue: ctx.queue(), next: ctx.svm_from(next)?, count_links, ctx })
    }

    /// The number of links from `start` to entry 0.
    async fn handle(&self, start: i32, timeout: Duration) -> cruller::Result<i32> {
        self.queue.ready().await; // under load, wait here rather than grow the queue
        let mut links = self.ctx.svm(1)?;
        let launched = self.queue.launch(&self.count_links, 1, (&self.next, start, &mut links))?;
        launched.with_timeout(timeout).await?;
        Ok(links.read().await?[0])
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let service = Arc::new(Service::start(&[0, 0, 1, 2, 3, 6, 5]).await?);
    let (patient, hasty) = (Duration::from_secs(30), Duration::from_millis(200));
    let requests = [(2, patient), (5, hasty), (4, patient), (99, patient), (3, patient)];

    let tasks = requests.map(|(start, timeout)| {
        let service = service.clone();
        (start, tokio::spawn(async move { service.handle(start, timeout).await }))
    });
    for (start, task) in tasks {
        match task.await? {
            Ok(links) => println!("from {start}: {links} links"),
            Err(error) => println!("from {start}: {error}"),
        }
    }
    Ok(())
}
