//! What people and commanders see of runs. Every view is drawn from the recorded events, and changes nothing.

pub mod clean;
pub mod dossier;
pub mod evidence;
pub mod figures;
pub mod live;
pub mod operations;
pub mod receipt;
pub mod report;
pub mod sheet;
pub mod status;
pub mod summary;
pub mod usage;
