//! An HTTP client for the AWS Rust SDK that never opens a socket.

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;

use super::{Caller, Glue};

#[derive(Debug)]
struct InProcess(Glue, Caller);

impl InProcess {
    fn answer(&self, request: &HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let body = request
            .body()
            .bytes()
            .ok_or_else(|| ConnectorError::user("Glue takes no streamed request".into()))?;
        let caller = self.1.signed(request.headers().get("authorization"));
        let answer = self.0.call_http(&caller, request.uri(), request.headers().get("x-amz-target"), body);
        let status =
            answer.status.try_into().map_err(|cause| ConnectorError::other(Box::new(cause), None))?;
        let (headers, mut response) = (answer.headers(), HttpResponse::new(status, answer.body.into()));
        headers.for_each(|(name, value)| drop(response.headers_mut().insert(name, value)));
        Ok(response)
    }
}

impl HttpConnector for InProcess {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(self.answer(&request))
    }
}

impl Glue {
    /// What to give the SDK's `Config::builder().http_client(...)`. A request runs on the task that sends it.
    ///
    /// Requests are `caller`'s, in the SDK's region. As with the server, an access key of 12 digits names another account.
    pub fn sdk_http_client(&self, caller: Caller) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(InProcess(self.clone(), caller));
        http_client_fn(move |_, _| connector.clone())
    }
}
