//! The typed surface. Everything that the layers below trust is checked here.

mod build;
mod context;
#[cfg(feature = "sim")]
pub mod diagnostics;
mod error;
mod event;
mod launch;
mod memory;
mod program;
mod queue;
mod record;
pub mod signature;
mod sizes;
mod texel;

pub use context::{Context, DeviceStatus, PassedOver};
pub use error::{BundleError, Error, ForeignObject, ImageError, ProfileError, RectError, Result};
pub use event::Event;
pub use launch::arg::{Arg, Local, Null, SameAs};
pub use launch::args::{Args, Dynamic, ParamKey};
pub use launch::grid::Grid;
pub use launch::lend::Lent;
pub use launch::params::{Argument, Arguments, In, InOut, Parameter, Parameters};
pub use memory::arena::{Arena, Nodes, NodesMut};
pub use memory::data::{Data, Element};
pub use memory::host::HostAccess;
pub use memory::image::{Addressing, Image, ImageView, ImageViewMut, Sampler};
pub use memory::loan::Loan;
pub use memory::pointer::SvmPtr;
pub use memory::rect::Rect;
pub use memory::svm::Svm;
pub use memory::vector;
pub use memory::view::{Slice, SliceMut};
pub use program::bundle::Bundle;
#[cfg(feature = "compiler")]
pub use program::bundler::{Bundler, LaunchShape};
#[cfg(feature = "compiler")]
pub use program::compilation::Compilation;
pub use program::kernel::{Kernel, Program};
pub use program::profile::Profile;
#[cfg(feature = "compiler")]
pub use program::source::Source;
pub use queue::Queue;
pub use record::{Recorder, Recording};
pub use sizes::Sizes;
pub use texel::{ChannelOrder, ChannelType};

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
