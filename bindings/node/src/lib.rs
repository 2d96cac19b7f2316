//! The native half of the npm package. `index.ts` has its public face, and reads the JSON in the message of each error.

use std::collections::HashMap;
use std::path::Path;

use gluestore_common::{Failure, Service};
use napi::bindgen_prelude::{AsyncTask, Buffer};
use napi::{Env, Task};
use napi_derive::napi;

fn catching<T>(work: impl FnOnce() -> Result<T, Failure>) -> napi::Result<T> {
    Failure::catching(work).map_err(|failure| napi::Error::from_reason(failure.to_json()))
}

#[napi(object)]
pub struct Reply {
    pub status_code: u16,
    pub headers: HashMap<String, String>,
    pub body: Buffer,
}

/// One request, answered in Node's pool of threads.
pub struct Request {
    service: Service,
    path: String,
    target: Option<String>,
    authorization: Option<String>,
    body: Vec<u8>,
}

impl Task for Request {
    type Output = (u16, HashMap<String, String>, Vec<u8>);
    type JsValue = Reply;

    fn compute(&mut self) -> napi::Result<Self::Output> {
        catching(|| {
            let caller = self.service.caller.signed(self.authorization.as_deref());
            let response = self.service.call_http(&caller, &self.path, self.target.as_deref(), &self.body);
            let headers = response.headers().map(|(name, value)| (name.to_owned(), value)).collect();
            Ok((response.status(), headers, response.into_body()))
        })
    }

    fn resolve(&mut self, _: Env, (status_code, headers, body): Self::Output) -> napi::Result<Reply> {
        Ok(Reply { status_code, headers, body: body.into() })
    }
}

pub struct Closing(Option<Service>);

impl Task for Closing {
    type Output = ();
    type JsValue = ();

    fn compute(&mut self) -> napi::Result<()> {
        catching(|| Ok(self.0.take().map_or(Ok(()), |service| service.close())?))
    }

    fn resolve(&mut self, _: Env, (): ()) -> napi::Result<()> {
        Ok(())
    }
}

/// It lets go of the store on closing, since the garbage collector does not know how much memory that holds.
#[napi]
pub struct Handle(Option<Service>);

#[napi]
impl Handle {
    #[napi(constructor)]
    pub fn new(path: Option<String>, options: String) -> napi::Result<Self> {
        catching(|| Ok(Self(Some(Service::open(path.as_deref().map(Path::new), &options)?))))
    }

    fn service(&self) -> Result<&Service, Failure> {
        Ok(self
            .0
            .as_ref()
            .ok_or_else(|| gluestore_common::invalid("the store has been closed; open it again"))?)
    }

    /// The account and the region of its catalog.
    #[napi]
    pub fn address(&self) -> napi::Result<Vec<String>> {
        catching(|| {
            let catalog = self.service()?.catalog(&self.service()?.caller)?;
            Ok(vec![catalog.account().to_owned(), catalog.region().to_owned()])
        })
    }

    #[napi]
    pub fn send(
        &self,
        path: String,
        target: Option<String>,
        authorization: Option<String>,
        body: &[u8],
    ) -> napi::Result<AsyncTask<Request>> {
        let service = catching(|| self.service().cloned())?;
        Ok(AsyncTask::new(Request { service, path, target, authorization, body: body.to_vec() }))
    }

    #[napi]
    pub fn close(&mut self) -> AsyncTask<Closing> {
        AsyncTask::new(Closing(self.0.take()))
    }
}
