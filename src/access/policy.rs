//! IAM's policy language.

use serde_json::Value;

use super::condition::{Condition, Truth, matches, substituted, texts};
use super::{AccessRequest, Decision, account_of};
use crate::error::{Error, Quoted, Result};

const ELEMENTS: [&str; 9] = [
    "Sid",
    "Effect",
    "Action",
    "NotAction",
    "Resource",
    "NotResource",
    "Principal",
    "NotPrincipal",
    "Condition",
];

/// The patterns of an element such as `Action`, or of its `Not` form.
#[derive(Clone, Debug)]
struct Element {
    /// `None` if they cannot be read.
    patterns: Option<Vec<String>>,
    is_negated: bool,
}

impl Element {
    fn of(statement: &Value, name: &str, read: impl Fn(&Value) -> Option<Vec<String>>) -> Option<Self> {
        match (statement.get(name), statement.get(format!("Not{name}"))) {
            (None, None) => None,
            (Some(_), Some(_)) => Some(Self { patterns: None, is_negated: false }),
            (plain, negated) => Some(Self {
                patterns: plain.or(negated).and_then(read).filter(|list| !list.is_empty()),
                is_negated: negated.is_some(),
            }),
        }
    }

    fn holds(element: Option<&Self>, test: impl Fn(&str) -> Truth) -> Truth {
        let Some(Self { patterns: Some(patterns), is_negated }) = element else { return Truth::Maybe };
        Truth::any(patterns.iter().map(|pattern| test(pattern))).negated_if(*is_negated)
    }
}

/// Services and federated users never call, so only `AWS` principals can match.
fn principals(element: &Value) -> Option<Vec<String>> {
    match element {
        Value::Object(kinds) => kinds.get("AWS").map_or(Some(vec![String::new()]), texts),
        other => texts(other).filter(|all| all == &["*"]),
    }
}

#[derive(Clone, Debug)]
struct Statement {
    effect: Decision,
    actions: Option<Element>,
    resources: Option<Element>,
    principals: Option<Element>,
    conditions: Vec<Condition>,
    /// Why it cannot be wholly evaluated.
    flaw: Option<String>,
}

impl Statement {
    fn read(json: &Value) -> Self {
        let lower =
            |list: &Value| Some(texts(list)?.iter().map(|action| action.to_ascii_lowercase()).collect());
        let (actions, resources) = (Element::of(json, "Action", lower), Element::of(json, "Resource", texts));
        let (principals, conditions) = (
            Element::of(json, "Principal", principals),
            json.get("Condition").map_or(Ok(Vec::new()), Condition::read),
        );
        let is_read =
            |element: &Option<Element>| element.as_ref().is_some_and(|element| element.patterns.is_some());
        let effect = match json["Effect"].as_str() {
            Some("Allow") => Decision::Allow,
            Some(effect) if effect.eq_ignore_ascii_case("deny") => Decision::Deny,
            _ => Decision::Silent,
        };
        let unknown = json
            .as_object()
            .and_then(|members| members.keys().find(|name| !ELEMENTS.contains(&name.as_str())));
        let flaw = match () {
            () if effect == Decision::Silent => Some("its Effect must be Allow or Deny".to_owned()),
            () if !is_read(&actions) => Some("it needs one Action or NotAction".to_owned()),
            () if !is_read(&resources) => Some("it needs one Resource or NotResource".to_owned()),
            () if principals.is_some() && !is_read(&principals) => {
                Some("its Principal cannot be read".to_owned())
            }
            () => unknown
                .map(|name| format!("a statement has no {}", Quoted(name)))
                .or(conditions.as_ref().err().cloned()),
        };
        Self { effect, actions, resources, principals, conditions: conditions.unwrap_or_default(), flaw }
    }

    /// `owner` is the account of a resource policy.
    fn applies(&self, request: &AccessRequest<'_>, action: &str, owner: Option<&str>) -> Truth {
        let is_action = Element::holds(self.actions.as_ref(), |pattern| matches(pattern, action).into());
        if is_action == Truth::No {
            return Truth::No;
        }
        let is_resource = Element::holds(self.resources.as_ref(), |pattern| {
            substituted(pattern, request, |pattern| matches(pattern, request.resource).into())
        });
        let account = account_of(request.principal);
        // To allow one's own account only leaves it to that account's identity policies.
        let counts_account = self.effect == Decision::Deny || owner != Some(account);
        let names_caller = |name: &str| {
            let is_account = name == account || (name.ends_with(":root") && account_of(name) == account);
            (name == "*" || name == request.principal || (is_account && counts_account)).into()
        };
        let is_principal = match owner {
            Some(_) => Element::holds(self.principals.as_ref(), names_caller),
            None if self.principals.is_some() => Truth::Maybe,
            None => Truth::Yes,
        };
        let is_understood = if self.flaw.is_some() { Truth::Maybe } else { Truth::Yes };
        Truth::all(
            [is_action, is_resource, is_principal, is_understood]
                .into_iter()
                .chain(self.conditions.iter().map(|condition| condition.holds(request))),
        )
    }
}

/// An IAM policy document. A statement that cannot be evaluated allows nothing, and denies whatever it might apply to.
#[derive(Clone, Debug)]
pub struct Policy(Vec<Statement>);

impl Policy {
    /// Reads any JSON object. [`Policy::warnings`] says what was not understood.
    pub fn parse(json: &str) -> Result<Self> {
        Self::of(
            &serde_json::from_str(json)
                .map_err(|fault| Error::invalid(format!("the policy is not JSON: {fault}")))?,
        )
    }

    pub(super) fn of(json: &Value) -> Result<Self> {
        match json
            .as_object()
            .ok_or_else(|| Error::invalid("a policy must be a JSON object"))?
            .get("Statement")
        {
            Some(Value::Array(statements)) => Ok(Self(statements.iter().map(Statement::read).collect())),
            one => Ok(Self(vec![Statement::read(one.unwrap_or(&Value::Null))])),
        }
    }

    /// A sentence for each statement that cannot be evaluated.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.0.iter().zip(1..).filter_map(|(statement, number)| {
            Some(format!("statement {number} allows nothing: {}", statement.flaw.as_ref()?))
        })
    }

    pub(super) fn warnings_as_resource_policy(&self) -> impl Iterator<Item = String> {
        let nameless = self.0.iter().zip(1..).filter(|(statement, _)| statement.principals.is_none());
        self.warnings().chain(
            nameless.map(|(_, number)| format!("statement {number} allows nothing: it needs a Principal")),
        )
    }

    /// What it says as an identity policy of the request's principal.
    pub fn decide(&self, request: &AccessRequest<'_>) -> Decision {
        self.decide_for(request, None)
    }

    pub(super) fn decide_for(&self, request: &AccessRequest<'_>, owner: Option<&str>) -> Decision {
        let action = request.action.to_ascii_lowercase();
        let said =
            |statement: &Statement| match (statement.applies(request, &action, owner), statement.effect) {
                (Truth::Yes, effect) | (Truth::Maybe, effect @ Decision::Deny) => effect,
                _ => Decision::Silent,
            };
        self.0.iter().map(said).max().unwrap_or(Decision::Silent)
    }
}
