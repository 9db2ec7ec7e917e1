//! The one rule for settings and files alike: change a value only while it is still Soluna's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What Soluna put at each key, and what it found there.
pub type Ledger<K, V> = BTreeMap<K, Entry<V>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry<V> {
    pub prior: Option<V>,
    pub installed: V,
    /// Empty unless a change is under way. Until that ends, the value may be one of these, or `prior`.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    changing_from: Vec<V>,
}

/// How far a wanted value may displace one that somebody else put there.
#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    /// A name of Soluna's own. A stranger's value there is a conflict.
    Name,
    /// A preference of the user's, replaced on request and given back afterwards.
    Loan,
    /// A loan that the user asks for just now, which outweighs what they have done since the last one.
    Request,
    /// Soluna's to create and the user's to flip.
    Switch,
}

/// What becomes of a value that the user has deleted.
#[derive(Clone, Copy, PartialEq)]
pub enum Deleted {
    Restore,
    Respect,
}

#[derive(Debug, PartialEq)]
pub enum Decision<V> {
    /// The value should become this, which it may be already.
    Put(Option<V>),
    /// The user changed the value, so it stays.
    Keep,
    /// Somebody else had the name first.
    Taken,
}

impl<V: Clone + PartialEq> Entry<V> {
    pub fn new(prior: Option<V>, installed: V) -> Self {
        Self { prior, installed, changing_from: Vec::new() }
    }

    /// Whether `found` is Soluna's doing.
    pub fn accounts_for(&self, found: Option<&V>) -> bool {
        found == Some(&self.installed)
            || self.changing_from.iter().any(|old| found == Some(old) || found == self.prior.as_ref())
    }
}

/// Decides how `key` gets the `wanted` value, and records that.
pub fn claim<K: Ord + Clone, V: Clone + PartialEq>(
    ledger: &mut Ledger<K, V>,
    key: &K,
    found: Option<&V>,
    (wanted, claim): (&V, Claim),
    deleted: Deleted,
) -> Decision<V> {
    let is_wanted = found == Some(wanted);
    let prior = match (ledger.get(key), claim) {
        (None, Claim::Loan | Claim::Request) => found.cloned(),
        (None, _) if found.is_none() || is_wanted => None,
        (None, Claim::Name) => return Decision::Taken,
        (None, Claim::Switch) => {
            ledger.insert(key.clone(), Entry::new(None, wanted.clone()));
            return Decision::Keep;
        }
        (Some(entry), _) if is_wanted || entry.accounts_for(found) => entry.prior.clone(),
        (Some(_), Claim::Request) => found.cloned(),
        (Some(entry), Claim::Name | Claim::Switch) if found.is_none() && deleted == Deleted::Restore => {
            entry.prior.clone()
        }
        (Some(_), _) => return Decision::Keep,
    };
    ledger.insert(key.clone(), Entry::new(prior, wanted.clone()));
    Decision::Put(Some(wanted.clone()))
}

/// Decides how `key` is given back, and forgets it.
pub fn release<K: Ord, V: Clone + PartialEq>(ledger: &mut Ledger<K, V>, key: &K, found: Option<&V>) -> Decision<V> {
    match ledger.remove(key) {
        Some(entry) if entry.accounts_for(found) || found == entry.prior.as_ref() => Decision::Put(entry.prior),
        _ if found.is_none() => Decision::Put(None),
        _ => Decision::Keep,
    }
}

/// A ledger that is true at every moment of the change from `old` to `new`.
pub fn during<K: Ord + Clone, V: Clone + PartialEq>(old: &Ledger<K, V>, new: &Ledger<K, V>) -> Ledger<K, V> {
    let mut both = old.clone();
    both.extend(new.clone());
    for (key, entry) in both.iter_mut().filter(|(key, _)| old.get(key) != new.get(key)) {
        let before = old.get(key).unwrap_or(entry);
        entry.changing_from = before.changing_from.iter().chain([&before.installed]).cloned().collect();
    }
    both
}
