//! Who is at the other end of a request, and whether others could have read it.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use axum::extract::ConnectInfo;
use axum::http::request::Parts;

use super::Server;
use crate::base::error::{Error, Quoted};

/// Marks a request that came over the server's own TLS.
#[derive(Clone, Copy)]
pub(super) struct OverTls;

/// An IP address, or a range such as `10.0.0.0/24`.
#[derive(Clone, Copy, Debug)]
pub struct Network(IpAddr, u32);

impl FromStr for Network {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (address, bits) =
                text.split_once('/').map_or((text, None), |(address, bits)| (address, Some(bits)));
            let address: IpAddr = address.parse().ok()?;
            let all = if address.is_ipv4() { 32 } else { 128 };
            Some(Self(
                address,
                all - bits.map_or(Some(all), |bits| bits.parse().ok().filter(|bits| *bits <= all))?,
            ))
        };
        parse().ok_or_else(|| {
            Error::invalid(format!("{} is not an IP address, or a range like 10.0.0.0/24", Quoted(text)))
        })
    }
}

impl Network {
    fn contains(self, address: IpAddr) -> bool {
        let differing = match (self.0, address) {
            (IpAddr::V4(own), IpAddr::V4(other)) => u128::from(own.to_bits() ^ other.to_bits()),
            (IpAddr::V6(own), IpAddr::V6(other)) => own.to_bits() ^ other.to_bits(),
            _ => return false,
        };
        differing.checked_shr(self.1).unwrap_or(0) == 0
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transport {
    Encrypted,
    /// It has stayed on this machine, or the router is mounted in a program that does not say where it is from.
    Local,
    Clear,
}

/// The values of a header that each proxy adds to, from the nearest proxy's on.
fn forwarded<'p>(parts: &'p Parts, name: &str) -> impl Iterator<Item = &'p str> {
    parts
        .headers
        .get_all(name)
        .into_iter()
        .rev()
        .flat_map(|value| value.to_str().unwrap_or_default().rsplit(','))
        .map(str::trim)
}

fn peer(parts: &Parts) -> Option<IpAddr> {
    parts.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.0.ip().to_canonical())
}

impl Server {
    fn is_proxy(&self, address: IpAddr) -> bool {
        self.proxies.iter().any(|network| network.contains(address))
    }

    /// The peer or, behind trusted proxies, whoever called the first of them.
    pub(super) fn source_ip(&self, parts: &Parts) -> Option<IpAddr> {
        let (mut source, mut earlier) = (peer(parts)?, forwarded(parts, "x-forwarded-for"));
        while self.is_proxy(source)
            && let Some(before) = earlier.next()
        {
            source =
                before.parse().or_else(|_| before.parse::<SocketAddr>().map(|address| address.ip())).ok()?;
        }
        Some(source)
    }

    pub(super) fn transport(&self, parts: &Parts) -> Transport {
        match peer(parts) {
            Some(peer) if self.is_proxy(peer) => match forwarded(parts, "x-forwarded-proto").next() {
                Some(scheme) if !scheme.eq_ignore_ascii_case("https") => Transport::Clear,
                _ => Transport::Encrypted,
            },
            _ if parts.extensions.get::<OverTls>().is_some() => Transport::Encrypted,
            Some(peer) if !peer.is_loopback() => Transport::Clear,
            _ => Transport::Local,
        }
    }
}
