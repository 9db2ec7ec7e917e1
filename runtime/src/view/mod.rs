//! What people and commanders see of runs. Every view is drawn from the recorded events.

pub mod evidence;
pub mod status;
