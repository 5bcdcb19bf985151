//! Linked structures that host and kernel both follow.

use cruller::{Arena, Error, FaultKind, In, InOut, Kernel, MemoryKind, Result, Source};
use cruller::{SvmPtr, c_struct};

use crate::support::{ADD, Add, Rig, contents};

const LINK: &str = "typedef struct Link { global struct Link *next; global int *value; } Link;";
const SUM: &str = "kernel void sum(global const Link *link, global int *totals) {
    int total = 0;
    for (int left = get_global_id(0); link && left >= 0; link = link->next, left--)
        total += *link->value;
    totals[get_global_id(0)] = total;
}";
const REVERSE: &str = "kernel void reverse(global Link *link) {
    for (global Link *done = 0, *next; link; done = link, link = next) {
        next = link->next;
        link->next = done;
        *link->value += 100;
    }
}";

c_struct! {
    struct Link { next: SvmPtr<Link>, value: SvmPtr<i32> }
}

type Sum = Kernel<(In<Link>, InOut<i32>)>;

fn source(kernel: &str, switches: &str) -> Source {
    Source::new(format!("{LINK}\n{kernel}")).debug(switches)
}

/// A list of 4, 3, 2 and 1 in one arena, with the numbers in another. Also its head and tail.
fn list(rig: &Rig, kind: MemoryKind) -> Result<(Arena, Arena, [SvmPtr<Link>; 2])> {
    let (mut links, mut values) = (rig.ctx.arena_in(kind, 4096)?, rig.ctx.arena(16)?);
    let first = values.write().wait()?.push_slice(&[1, 2, 3, 4])?;
    let mut nodes = links.write().wait()?;
    let tail = nodes.push(Link { next: SvmPtr::NULL, value: first })?;
    let head =
        (1..4).try_fold(tail, |next, i| nodes.push(Link { next, value: first.offset(i) }))?;
    Ok((links, values, [head, tail]))
}

fn kernels_follow_what_the_host_linked_and_back(rig: Rig) -> Result<()> {
    use MemoryKind::{Device, Host, Shared};
    for (switches, kinds) in [("generic", &[Shared, Host][..]), ("specialised", &[Device])] {
        let sum: Sum = rig.kernel(source(SUM, switches))?;
        let reverse = rig.kernel::<(InOut<Link>,)>(source(REVERSE, switches))?;
        for &kind in kinds {
            let (mut links, mut values, [head, tail]) = list(&rig, kind)?;
            let mut totals = rig.ctx.svm(5)?;
            rig.queue.launch(&sum, 5, links.lend(values.lend((head, &mut totals))))?;
            rig.queue.launch(&reverse, 1, links.lend_mut(values.lend_mut((head,))))?;
            assert_eq!(contents(&totals)?, [4, 7, 9, 10, 10]);

            let (nodes, numbers) = (links.read().wait()?, values.read().wait()?);
            let walk =
                std::iter::successors(nodes.get(tail).ok(), |link| nodes.get(link.next).ok());
            let found: Result<Vec<_>> = walk.map(|link| numbers.get(link.value).copied()).collect();
            assert_eq!(found?, [101, 102, 103, 104]);
        }
    }
    Ok(())
}

fn a_pointer_out_of_the_lent_arenas_is_a_fault(rig: Rig) -> Result<()> {
    let sum: Sum = rig.kernel(source(SUM, "generic"))?;
    let (mut links, values, [head, tail]) = list(&rig, MemoryKind::Shared)?;
    let fault = |links: &Arena, values: &Arena| -> Result<FaultKind> {
        let mut totals = rig.ctx.svm(5)?;
        let event = rig.queue.launch(&sum, 5, links.lend(values.lend((head, &mut totals))))?;
        Ok(event.wait().unwrap_err().fault().expect("a fault").kind)
    };
    assert_eq!(fault(&links, &rig.ctx.arena(16)?)?, FaultKind::WildPointer);
    let host = Box::new([0_u64; 2]);
    for (next, expected) in [
        (head.offset(1), FaultKind::LoadOutOfBounds),
        (head.offset(2), FaultKind::WildPointer),
        (tail.offset(-1), FaultKind::WildPointer),
        (tail.cast::<u8>().offset(1).cast(), FaultKind::Misaligned),
        (SvmPtr::from_address(host.as_ptr() as u64), FaultKind::WildPointer),
    ] {
        links.write().wait()?.get_mut(tail)?.next = next;
        assert_eq!(fault(&links, &values)?, expected, "{next:?}");
        assert_fails!(links.read().wait()?.get(next), Error::Pointer { .. });
    }
    Ok(())
}

fn only_an_arena_lent_mutably_is_written_or_poisoned(rig: Rig) -> Result<()> {
    let reverse = rig.kernel::<(InOut<Link>,)>(source(REVERSE, "generic"))?;
    let (mut links, values, [head, _]) = list(&rig, MemoryKind::Shared)?;
    let value = links.read().wait()?.get(head)?.value;
    let refused = rig.queue.launch(&reverse, 1, links.lend((head,)));
    assert_fails!(refused, Error::Argument { .. }, "`link`", "lent mutably");

    let event = rig.queue.launch(&reverse, 1, links.lend_mut(values.lend((head,))))?;
    assert_fails!(event.wait(), Error::Fault(_), "write to read-only memory", "arena");
    assert_eq!(values.read().wait()?.get(value)?, &4);
    assert_fails!(links.write().wait(), Error::Poisoned(_));
    links.clear();
    assert_fails!(links.write().wait()?.get(head), Error::Pointer { .. }, "not in this arena");
    Ok(())
}

fn a_pointer_passes_as_a_number_or_a_buffer(rig: Rig) -> Result<()> {
    let source = "kernel void poke(ulong address) { *(global int *)address *= 2; }";
    let (poke, add): (_, Add) = (rig.kernel::<(SvmPtr<i32>,)>(source)?, rig.kernel(ADD)?);
    let mut arena = rig.ctx.arena(64)?;
    let first = arena.write().wait()?.push_slice(&[1, 2, 3])?;
    rig.queue.launch(&poke, 1, arena.lend_mut((first.offset(1),)))?;
    rig.queue.launch(&add, 2, arena.lend_mut((first.offset(1), 10)))?;
    assert_eq!(arena.read().wait()?.slice(first, 3)?, [1, 14, 13]);
    Ok(())
}

on_every_device!(
    kernels_follow_what_the_host_linked_and_back,
    a_pointer_out_of_the_lent_arenas_is_a_fault,
    only_an_arena_lent_mutably_is_written_or_poisoned,
    a_pointer_passes_as_a_number_or_a_buffer,
);

#[test]
fn wrong_pointers_and_arenas_are_refused_at_launch() -> Result<()> {
    let rig = Rig::cpu()?;
    let sum = rig.ctx.build(source(SUM, "generic")).wait()?.dynamic_kernel("sum")?;
    let (links, values, [head, _]) = list(&rig, MemoryKind::Shared)?;
    let args = |link| sum.args().with("link", link)?.with("totals", cruller::Null);
    let launched = rig.queue.launch(&sum, 1, values.lend(args(head)?));
    assert_fails!(launched, Error::Argument { .. }, "`link`", "no arena that is lent");
    let launched = rig.queue.launch(&sum, 1, links.lend(args(head.cast::<u8>().offset(4).cast())?));
    assert_fails!(launched, Error::Argument { .. }, "multiple of 8");
    assert_fails!(sum.args().with("link", head.cast::<f32>()), Error::Argument { .. }, "`float`");
    let launched = rig.queue.launch(&sum, 1, links.lend(links.lend(links.lend(args(head)?))));
    assert_fails!(launched, Error::Argument { .. }, "at most 2");
    let foreign = Rig::cpu()?.ctx.arena(8)?;
    let launched = rig.queue.launch(&sum, 1, links.lend(foreign.lend(args(head)?)));
    assert_fails!(launched, Error::WrongContext(_), "arena");
    Ok(())
}
