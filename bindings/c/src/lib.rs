//! The C interface. Its documentation is in the header too.

#![warn(clippy::undocumented_unsafe_blocks)]

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::{ptr, slice};

use gluestore_common::{Failure, ProcessLocal, Service, invalid};

/// An open store. Any number of threads may call it at once.
pub struct GluestoreStore(ProcessLocal<Service>);

/// JSON in UTF-8, which the caller releases with `gluestore_free`. A zero byte follows it, and `len` does not count that.
#[repr(C)]
pub struct GluestoreReply {
    pub data: *mut c_char,
    pub len: usize,
}

/// # Safety
///
/// `text` is null or a C string.
unsafe fn optional<'t>(text: *const c_char, what: &str) -> Result<Option<&'t str>, Failure> {
    // SAFETY: the caller vouches for it.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str());
    Ok(text.transpose().map_err(|_| invalid(format!("{what} is not UTF-8")))?)
}

fn null(what: &str) -> Failure {
    invalid(format!("{what} is null")).into()
}

/// Gives the status, and the JSON of the answer or of the failure.
///
/// # Safety
///
/// `reply` is null or can be written to.
unsafe fn answer(reply: *mut GluestoreReply, work: impl FnOnce() -> Result<(u16, Vec<u8>), Failure>) -> i32 {
    let (status, mut json) =
        Failure::catching(work).unwrap_or_else(|failure| (failure.status, failure.to_json().into()));
    if !reply.is_null() {
        let len = json.len();
        json.push(0);
        // SAFETY: the caller vouches for it.
        unsafe { reply.write(GluestoreReply { data: Box::into_raw(json.into_boxed_slice()).cast(), len }) };
    }
    status.into()
}

fn done() -> (u16, Vec<u8>) {
    (200, b"{}".to_vec())
}

/// Opens or creates the store at `path`, or makes one in memory if `path` is null. `options` is a JSON object, or null.
///
/// Like every call here it returns an HTTP status, which is 200 for success, and fills `reply` unless that is null.
/// After a failure `reply` has `__type` and `Message`, and `*store` is null.
///
/// # Safety
///
/// Each string ends with a zero byte, and `store` and `reply` can be written to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gluestore_open(
    path: *const c_char,
    options: *const c_char,
    store: *mut *mut GluestoreStore,
    reply: *mut GluestoreReply,
) -> i32 {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe {
        answer(reply, || {
            if store.is_null() {
                return Err(null("store"));
            }
            store.write(ptr::null_mut());
            let (path, options) = (optional(path, "path")?, optional(options, "options")?);
            let service = Service::open(path.map(Path::new), options.unwrap_or("{}"), &Default::default())?;
            store.write(Box::into_raw(Box::new(GluestoreStore(ProcessLocal::new(service)))));
            Ok(done())
        })
    }
}

/// Answers one request to Glue or Lake Formation. A write is durable when this returns.
///
/// `operation` is a name such as `GetTable`, the request's `X-Amz-Target` header, or for Lake Formation its path.
/// `authorization` is its `Authorization` header, or null. It is not verified, and only gives the region and, if the
/// access key has 12 digits, the account. `body` is `body_len` bytes of JSON. Send the status and `reply` back as they are.
///
/// # Safety
///
/// `store` is open, each string ends with a zero byte, `body` has that many bytes, and `reply` can be written to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gluestore_call(
    store: *const GluestoreStore,
    operation: *const c_char,
    authorization: *const c_char,
    body: *const u8,
    body_len: usize,
    reply: *mut GluestoreReply,
) -> i32 {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe {
        answer(reply, || {
            let service = store.as_ref().ok_or_else(|| null("store"))?.0.get()?;
            let operation = optional(operation, "operation")?.ok_or_else(|| null("operation"))?;
            let caller = service.caller.signed(optional(authorization, "authorization")?);
            let body = match body_len {
                0 => &[],
                _ if body.is_null() => return Err(null("body")),
                _ => slice::from_raw_parts(body, body_len),
            };
            let response = service.call_http(&caller, operation, Some(operation), body);
            Ok((response.status(), response.into_body()))
        })
    }
}

/// Releases a reply and empties it. A null or empty one is left alone.
///
/// # Safety
///
/// `reply` is as a call filled it, or is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gluestore_free(reply: *mut GluestoreReply) {
    // SAFETY: `answer` made `data` from a boxed slice of `len + 1` bytes.
    unsafe {
        if let Some(reply) = reply.as_mut().filter(|reply| !reply.data.is_null()) {
            drop(Box::from_raw(ptr::slice_from_raw_parts_mut(reply.data.cast::<u8>(), reply.len + 1)));
            *reply = GluestoreReply { data: ptr::null_mut(), len: 0 };
        }
    }
}

/// Closes a store and releases it, also if this fails. A null store is left alone.
///
/// # Safety
///
/// No other call on `store` is under way or follows, and `reply` can be written to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gluestore_close(store: *mut GluestoreStore, reply: *mut GluestoreReply) -> i32 {
    // SAFETY: `gluestore_open` made `store` from a box, and no one else uses it now.
    unsafe {
        answer(reply, || {
            if !store.is_null() {
                Box::from_raw(store).0.get()?.close()?;
            }
            Ok(done())
        })
    }
}
