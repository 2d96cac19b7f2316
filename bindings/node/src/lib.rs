//! The native half of the npm package. `index.ts` has its public face, and reads the JSON in the message of each error.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};

use gluestore::Interrupt;
use gluestore_common::{Failure, Service, invalid};
use napi::Env;
use napi::bindgen_prelude::{Buffer, Object, ToNapiValue};
use napi_derive::napi;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// Node's own four threads also read its files, and writes that wait for a lock would take them all.
static THREADS: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> = LazyLock::new(|| {
    ThreadPoolBuilder::new()
        .num_threads(16)
        .stack_size(8 << 20)
        .thread_name(|_| "gluestore-node".to_owned())
        .build()
});

fn catching<T>(work: impl FnOnce() -> Result<T, Failure>) -> napi::Result<T> {
    Failure::catching(work).map_err(|failure| napi::Error::from_reason(failure.to_json()))
}

fn promise<T: ToNapiValue + Send + 'static>(
    env: &Env,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> napi::Result<Object<'_>> {
    let threads = THREADS.as_ref().map_err(|cause| napi::Error::from_reason(cause.to_string()))?;
    let (deferred, promise) = env.create_deferred()?;
    threads.spawn_fifo(move || {
        let outcome = catching(work);
        deferred.resolve(move |_| outcome);
    });
    Ok(promise)
}

#[napi(object)]
pub struct Request {
    pub path: String,
    pub target: Option<String>,
    pub authorization: Option<String>,
    /// The names to check, if the caller wrote the request by hand.
    pub members: Option<Vec<String>>,
}

#[napi(object)]
pub struct Reply {
    pub status_code: u16,
    pub headers: HashMap<String, String>,
    pub body: Buffer,
}

#[napi]
#[derive(Default)]
pub struct Abort(Interrupt);

#[napi]
impl Abort {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi]
    pub fn trigger(&self) {
        self.0.trigger();
    }
}

/// It lets go of the store on closing, since the garbage collector does not know how much memory that holds.
#[napi]
pub struct Handle(Mutex<Option<Service>>);

#[napi]
impl Handle {
    #[napi(constructor)]
    pub fn new(path: Option<String>, options: String) -> napi::Result<Self> {
        catching(|| {
            Ok(Self(Mutex::new(Some(Service::open(
                path.as_deref().map(Path::new),
                &options,
                &Interrupt::new(),
            )?))))
        })
    }

    fn service(&self) -> Result<Service, Failure> {
        let service = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Ok(service.ok_or_else(|| invalid("the store has been closed; open it again"))?)
    }

    /// The account and the region of its catalog.
    #[napi]
    pub fn address(&self) -> napi::Result<Vec<String>> {
        catching(|| {
            let catalog = self.service().and_then(|service| Ok(service.catalog(&service.caller)?))?;
            Ok(vec![catalog.account().to_owned(), catalog.region().to_owned()])
        })
    }

    #[napi]
    pub fn send<'e>(
        &self,
        env: &'e Env,
        request: Request,
        body: &[u8],
        abort: Option<&Abort>,
    ) -> napi::Result<Object<'e>> {
        let (service, body, interrupt) = (self.service(), body.to_vec(), abort.map(|abort| abort.0.clone()));
        promise(env, move || {
            let (service, target) = (service?, request.target.as_deref());
            gluestore_common::check_members(
                target.unwrap_or_default(),
                &request.members.unwrap_or_default(),
            )?;
            let caller = service.caller.signed(request.authorization.as_deref());
            let caller = interrupt.iter().fold(caller, gluestore::glue::Caller::interrupt);
            let response = service.call_http(&caller, &request.path, target, &body);
            let headers = response.headers().map(|(name, value)| (name.to_owned(), value)).collect();
            Ok(Reply { status_code: response.status(), headers, body: response.into_body().into() })
        })
    }

    #[napi]
    pub fn close<'e>(&self, env: &'e Env) -> napi::Result<Object<'e>> {
        let service = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        promise(env, move || Ok(service.map_or(Ok(()), |service| service.close())?))
    }
}
