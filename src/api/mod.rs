//! The typed surface. Everything that the layers below trust is checked here.

mod arena;
mod arg;
mod args;
mod backing;
mod bind;
mod bundle;
#[cfg(feature = "compiler")]
mod bundler;
#[cfg(feature = "compiler")]
mod compilation;
mod context;
mod data;
mod error;
mod event;
mod grid;
mod host;
mod image;
mod kernel;
mod loan;
mod params;
mod pointer;
mod queue;
mod record;
mod rect;
#[cfg(feature = "compiler")]
mod source;
mod suit;
mod svm;
mod variables;
pub mod vector;
mod view;

pub use arena::{Arena, Lent, Nodes, NodesMut};
pub use arg::{Arg, Local, Null, SameAs};
pub use args::{Args, ParamKey};
pub use bundle::Bundle;
#[cfg(feature = "compiler")]
pub use bundler::Bundler;
#[cfg(feature = "compiler")]
pub use compilation::Compilation;
pub use context::{Context, DeviceStatus, PassedOver};
pub use data::{Data, Element};
pub use error::{Error, Result};
pub use event::Event;
pub use grid::{Grid, Sizes};
pub use host::HostAccess;
pub use image::{Addressing, ChannelOrder, ChannelType, Image, ImageView, ImageViewMut, Sampler};
pub use kernel::{Dynamic, Kernel, Program};
pub use loan::Loan;
pub use params::{Argument, Arguments, In, InOut, Parameter, Parameters};
pub use pointer::SvmPtr;
pub use queue::Queue;
pub use record::{Recorder, Recording};
pub use rect::Rect;
#[cfg(feature = "compiler")]
pub use source::Source;
pub use svm::Svm;
pub use view::{Slice, SliceMut};

static_assertions::assert_impl_all!(Context: Clone, Send, Sync);
static_assertions::assert_impl_all!(Queue: Clone, Send, Sync);
static_assertions::assert_impl_all!(Event: Clone, Send, Sync, Unpin);
static_assertions::assert_impl_all!(Program: Clone, Send, Sync);
static_assertions::assert_impl_all!(Kernel<(In<f32>,)>: Clone, Send, Sync);
static_assertions::assert_impl_all!(Recording: Send, Sync);
static_assertions::assert_impl_all!(Svm<f32>: Send, Sync);
static_assertions::assert_impl_all!(Arena: Send, Sync);
static_assertions::assert_impl_all!(Args<'static>: Send);
static_assertions::assert_impl_all!(HostAccess<'static, &'static [f32]>: Send);
static_assertions::assert_impl_all!(Error: Clone, Send, Sync);
