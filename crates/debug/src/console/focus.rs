//! Commands that choose a thread or a frame, and show where threads are.

use softwarp_device::{Error, Result};
use softwarp_ir::{WARP, lanes_of};

use super::{Console, count};
use crate::thread::{Thread, Warp, spell};

/// Of the blocks that are running, the most whose warps are listed.
const BLOCK_LIMIT: usize = 8;

/// Such as `3` or `(3,1,0)`, within a box of this size.
pub fn parse_point(what: &str, text: &str, size: [u32; 3]) -> Result<[u32; 3]> {
    let (mut point, inner) = ([0; 3], text.trim().trim_start_matches('(').trim_end_matches(')'));
    for (axis, number) in inner.split(',').enumerate() {
        let number =
            number.trim().parse().ok().filter(|number| size.get(axis).is_some_and(|size| number < size));
        point[axis.min(2)] = number.ok_or_else(|| {
            Error::invalid(format!("there is no {what} `{}`; the size is {}", text.trim(), spell(size)))
        })?;
    }
    Ok(point)
}

/// Such as "0-15,20".
pub fn spell_lanes(mask: u32) -> String {
    let lanes: Vec<usize> = lanes_of(mask).collect();
    let run = |run: &[usize]| {
        if run.len() == 1 { run[0].to_string() } else { format!("{}-{}", run[0], run[run.len() - 1]) }
    };
    lanes.chunk_by(|a, b| a + 1 == *b).map(run).collect::<Vec<_>>().join(",")
}

impl Console {
    pub(super) fn cuda(&mut self, mut text: &str) -> Result<()> {
        let (shape, mut focus) = (self.session.shape(), self.session.focus);
        while !text.is_empty() {
            let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()));
            let point;
            (point, text) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
            let number = |count: usize| {
                parse_point(word, point, [count as u32, 1, 1]).map(|[number, ..]| number as usize)
            };
            match word {
                // As in cuda-gdb, a word alone only asks.
                "block" | "thread" | "warp" | "lane" | "kernel" if point.trim().is_empty() => {}
                "block" => focus.warp.block = parse_point(word, point, shape.grid)?,
                "thread" => {
                    focus = Thread::at(focus.warp.block, parse_point(word, point, shape.block)?, &shape)
                }
                "warp" => {
                    focus = {
                        let warp = Warp { number: number(shape.warps_per_block())?, ..focus.warp };
                        warp.nearest(focus.lane, warp.lanes(&shape))
                    }
                }
                "lane" => focus.lane = number(focus.warp.lanes(&shape).count_ones() as usize)?,
                _ => {
                    return Err(Error::invalid(format!(
                        "expected block, thread, warp or lane, but found `{word}{point}`"
                    )));
                }
            }
        }
        (self.session.focus, self.session.frame) = (focus, 0);
        self.show_position(true);
        Ok(())
    }

    pub(super) fn backtrace(&mut self, _: &str) -> Result<()> {
        let (frames, program) = (self.session.frames(self.session.focus), self.session.program.clone());
        frames.iter().enumerate().for_each(|(depth, frame)| {
            self.say(format!("#{depth:<2} {}", program.place(program.statement(frame.mark))))
        });
        if frames.is_empty() { Err(Error::invalid("the thread has exited")) } else { Ok(()) }
    }

    /// With a `direction` of 0, the number is the frame's own.
    pub(super) fn choose_frame(&mut self, number: &str, direction: i128) -> Result<()> {
        let (own, given) = (self.session.frame as i128, i128::from(count(number)?));
        let wanted = if direction != 0 || number.is_empty() { own + direction * given } else { given };
        if !(0..self.session.frames(self.session.focus).len() as i128).contains(&wanted) {
            return Err(Error::invalid("the thread has no such frame"));
        }
        self.session.frame = wanted as usize;
        self.show_position(false);
        Ok(())
    }

    pub(super) fn list_blocks(&mut self, _: &str) -> Result<()> {
        let (shape, name) =
            (self.session.shape(), softwarp_source::names::demangled(&self.session.program.kernel.name));
        self.say(format!("kernel `{name}`: grid {}, block {}", spell(shape.grid), spell(shape.block)));
        for block in self.session.replay.machine.blocks() {
            self.say(format!(
                "{} block {} is running",
                if block == self.session.focus.warp.block { '*' } else { ' ' },
                spell(block)
            ));
        }
        Ok(())
    }

    pub(super) fn list_warps(&mut self, _: &str) -> Result<()> {
        let (blocks, focus) = (self.session.replay.machine.blocks(), self.session.focus);
        let others = blocks.iter().copied().filter(|&block| block != focus.warp.block);
        for block in [focus.warp.block].into_iter().chain(others).take(BLOCK_LIMIT) {
            self.say(format!("block {}", spell(block)));
            for warp in (0..self.session.shape().warps_per_block()).map(|number| Warp { block, number }) {
                for group in self.session.replay.machine.groups(warp) {
                    let star = if warp == focus.warp && focus.is_in(group.mask) { '*' } else { ' ' };
                    self.say(format!(
                        "{star} warp {:<2} lanes {:8} {}",
                        warp.number,
                        spell_lanes(group.mask),
                        group.describe(&self.session.program)
                    ));
                }
            }
        }
        if blocks.len() > BLOCK_LIMIT {
            self.say("More blocks are running; `info cuda blocks` lists them");
        }
        Ok(())
    }

    pub(super) fn list_lanes(&mut self, _: &str) -> Result<()> {
        let (focus, shape) = (self.session.focus, self.session.shape());
        let groups = self.session.replay.machine.groups(focus.warp);
        for thread in (0..WARP).map(|lane| Thread { lane, ..focus }) {
            if let Some(&group) = groups.iter().find(|group| thread.is_in(group.mask)) {
                let star = if thread == focus { '*' } else { ' ' };
                self.say(format!(
                    "{star} lane {:<2} thread {:10} {}",
                    thread.lane,
                    spell(thread.coordinates(&shape)),
                    group.describe(&self.session.program)
                ));
            }
        }
        Ok(())
    }
}
