//! JSON of any length, read through a window. The caller steps into the containers that may be
//! large, and serde parses each value that is not.

use std::fmt;
use std::io::Read;

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

const READ_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 128;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A line and a column in characters, both from 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) line: u64,
    pub(super) column: u64,
}

impl Place {
    fn after(self, text: &[u8]) -> Self {
        let characters = |text: &[u8]| text.iter().filter(|byte| **byte & 0xc0 != 0x80).count() as u64;
        match memchr::memrchr(b'\n', text) {
            None => Self { column: self.column + characters(text), ..self },
            Some(last) => Self {
                line: self.line + memchr::memchr_iter(b'\n', text).count() as u64,
                column: 1 + characters(&text[last + 1..]),
            },
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// Where the value at the start of `text` opens more than `levels` containers.
fn passes_depth_at(text: &[u8], levels: usize) -> Option<usize> {
    let (mut depth, mut at) = (0_usize, 0);
    loop {
        match text.get(at)? {
            b'{' | b'[' if depth == levels => return Some(at),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.checked_sub(1)?,
            b'"' => loop {
                at += 1 + memchr::memchr2(b'"', b'\\', text.get(at + 1..)?)?;
                if text[at] == b'"' {
                    break;
                }
                at += 1;
            },
            _ => {}
        }
        if depth == 0 {
            return None;
        }
        at += 1;
    }
}

pub(super) struct JsonStream<'r> {
    name: String,
    input: Box<dyn Read + 'r>,
    has_ended: bool,
    window: Vec<u8>,
    next: usize,
    /// An offset in the window at or before `next`, and its place.
    counted: (usize, Place),
    depth: usize,
    max_value_bytes: usize,
    /// For JSON inside a string, the string's place stands for every place.
    fixed_place: Option<Place>,
}

impl<'r> JsonStream<'r> {
    pub(super) fn new(name: &str, input: Box<dyn Read + 'r>, max_value_bytes: usize) -> Self {
        Self {
            name: name.to_owned(),
            input,
            has_ended: false,
            window: Vec::new(),
            next: 0,
            counted: (0, Place { line: 1, column: 1 }),
            depth: 0,
            max_value_bytes,
            fixed_place: None,
        }
    }

    /// A stream over the JSON in a string that was found at `place`.
    pub(super) fn embedded(&self, text: String, place: Place) -> JsonStream<'static> {
        JsonStream {
            has_ended: true,
            window: text.into_bytes(),
            depth: self.depth,
            fixed_place: Some(place),
            ..JsonStream::new(&self.name, Box::new(std::io::empty()), self.max_value_bytes)
        }
    }

    pub(super) fn place(&mut self) -> Place {
        self.counted = (self.next, self.counted.1.after(&self.window[self.counted.0..self.next]));
        self.fixed_place.unwrap_or(self.counted.1)
    }

    pub(super) fn describe(&self, place: Place) -> String {
        format!("{}:{place}", self.name)
    }

    fn error(&mut self, ahead: usize, message: impl fmt::Display) -> Error {
        self.next = (self.next + ahead).min(self.window.len());
        let place = self.place();
        Error::invalid(format!("{}: {message}", self.describe(place)))
    }

    fn rest(&self) -> &[u8] {
        &self.window[self.next..]
    }

    /// Reads at least as much again as is waiting. Returns false at the end of the input.
    fn read_more(&mut self) -> Result<bool> {
        if self.has_ended {
            return Ok(false);
        }
        self.place();
        self.window.drain(..self.next);
        (self.next, self.counted.0) = (0, 0);
        let room = self.max_value_bytes.saturating_sub(self.window.len());
        let wanted = self.window.len().min(room).max(READ_BYTES);
        self.window.reserve_exact(wanted);
        match self.input.by_ref().take(wanted as u64).read_to_end(&mut self.window) {
            Ok(len) => self.has_ended = len < wanted,
            Err(cause) => return Err(self.error(self.window.len(), format_args!("cannot read on: {cause}"))),
        }
        Ok(true)
    }

    fn too_deep(&mut self, ahead: usize) -> Error {
        self.error(ahead, format_args!("the JSON nests deeper than {MAX_DEPTH} levels"))
    }

    fn too_large(&mut self) -> Error {
        let most = self.max_value_bytes;
        self.error(0, format_args!("this value is longer than {most} bytes; raise --max-object-bytes"))
    }

    /// The next byte that is not white space, without taking it.
    pub(super) fn peek(&mut self) -> Result<Option<u8>> {
        let mut skipped = 0;
        loop {
            let blanks = self.rest().iter().take_while(|byte| byte.is_ascii_whitespace()).count();
            self.next += blanks;
            skipped += blanks;
            if skipped > self.max_value_bytes {
                return Err(self.too_large());
            }
            if self.rest().len() < BYTE_ORDER_MARK.len() && self.read_more()? {
                continue;
            }
            // Files that were joined end to end keep their marks.
            if self.depth > 0 || !self.rest().starts_with(BYTE_ORDER_MARK) {
                return Ok(self.rest().first().copied());
            }
            self.next += BYTE_ORDER_MARK.len();
        }
    }

    /// Shows `attempt` more and more of what comes next until it gives an answer, or until the
    /// input or the limit on one value ends. It takes nothing.
    pub(super) fn look_ahead<T>(
        &mut self,
        mut attempt: impl FnMut(&[u8], bool) -> Option<T>,
    ) -> Result<Option<T>> {
        loop {
            let shown = self.rest().len().min(self.max_value_bytes.saturating_add(1));
            let is_all = self.has_ended && shown == self.rest().len();
            let answer = attempt(&self.rest()[..shown], is_all);
            if answer.is_some() || shown > self.max_value_bytes || !self.read_more()? {
                return Ok(answer);
            }
            // Or else each level of a long value would be looked through before the last was refused.
            if shown >= READ_BYTES
                && let Some(ahead) = passes_depth_at(self.rest(), MAX_DEPTH - self.depth)
            {
                return Err(self.too_deep(ahead));
            }
        }
    }

    /// Takes one whole value.
    pub(super) fn parse<T: DeserializeOwned>(&mut self) -> Result<T> {
        if self.peek()?.is_none() {
            return Err(self.unexpected("a value"));
        }
        let parsed = self.look_ahead(|text, is_all| {
            let mut values = serde_json::Deserializer::from_slice(text).into_iter::<T>();
            match values.next()? {
                Err(cut) if cut.is_eof() && !is_all => None,
                // A number may go on.
                Ok(_) if values.byte_offset() == text.len() && !is_all => None,
                value => Some(value.map(|value| (value, values.byte_offset()))),
            }
        })?;
        match parsed {
            None => Err(self.too_large()),
            Some(Err(fault)) => Err(self.explain(&fault)),
            Some(Ok((value, len))) => {
                self.next += len;
                Ok(value)
            }
        }
    }

    fn explain(&mut self, fault: &serde_json::Error) -> Error {
        let lines = memchr::memchr_iter(b'\n', self.rest()).map(|end| end + 1);
        let line_start = fault.line().checked_sub(2).and_then(|skipped| lines.clone().nth(skipped));
        let ahead = (line_start.unwrap_or(0) + fault.column()).saturating_sub(1).min(self.rest().len());
        let text = fault.to_string();
        let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
        match std::str::from_utf8(&self.rest()[..self.rest().len().min(ahead + 4)]) {
            Err(bad) if bad.error_len().is_some() => {
                self.error(bad.valid_up_to(), "the text is not UTF-8; save the file as UTF-8")
            }
            _ if fault.is_eof() => {
                self.error(ahead, "invalid JSON: the input ends inside a value; is it cut short?")
            }
            _ if cause.starts_with("recursion limit") => self.too_deep(ahead),
            _ if fault.is_syntax() => self.error(ahead, format_args!("invalid JSON: {cause}")),
            // serde quotes the offending value, which may be very long.
            _ => self.error(ahead, cause.chars().take(300).collect::<String>()),
        }
    }

    fn unexpected(&mut self, expected: &str) -> Error {
        match self.rest() {
            [] => self
                .error(0, format_args!("invalid JSON: the input ends before {expected}; is it cut short?")),
            _ => self.error(0, format_args!("invalid JSON: expected {expected}")),
        }
    }

    fn take(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(byte);
        self.next += usize::from(is_next);
        Ok(is_next)
    }

    /// Steps through the array that comes next. `visit` must take each element.
    pub(super) fn each_element(&mut self, visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.each_until(b']', visit)
    }

    /// Steps through the object that comes next. `visit` gets each name, and must take its value.
    pub(super) fn each_member(
        &mut self,
        mut visit: impl FnMut(&mut Self, String) -> Result<()>,
    ) -> Result<()> {
        self.each_until(b'}', |json| {
            if json.peek()? != Some(b'"') {
                return Err(json.unexpected("a name in double quotes"));
            }
            let name = json.parse()?;
            if json.take(b':')? { visit(json, name) } else { Err(json.unexpected("`:`")) }
        })
    }

    fn each_until(&mut self, closer: u8, mut visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth == MAX_DEPTH {
            return Err(self.too_deep(0));
        }
        self.next += 1;
        self.depth += 1;
        let mut is_first = true;
        while !self.take(closer)? {
            if !std::mem::take(&mut is_first) && !self.take(b',')? {
                return Err(self.unexpected(&format!("`,` or `{}`", char::from(closer))));
            }
            visit(self)?;
        }
        self.depth -= 1;
        Ok(())
    }
}
