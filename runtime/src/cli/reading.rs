//! The commands that only read the store.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde_json::json;
use soluna::dirs::{self, Shelf};
use soluna::domain::state::Status;
use soluna::error::{Error, Result};
use soluna::view::dossier::Dossier;
use soluna::view::status::Listing;
use soluna::view::usage::Totals;
use soluna::view::{evidence, report, summary};

use super::args::{EvidenceArgs, ReportArgs, StatusArgs};
use super::{Context, SUCCESS, output};

impl Context {
    pub fn status(&self, StatusArgs { run, all, limit }: &StatusArgs) -> Result<Status> {
        if run.is_some() {
            let dossier = self.dossier(run.as_deref())?;
            self.output.show(&dossier.json(), |sheet| summary::draw_in_full(sheet, &dossier, Timestamp::now()))?;
        } else {
            let listing = Listing::of(&self.service.store, &self.service.workspace(None)?, *all, *limit)?;
            self.output.show(&listing, |sheet| listing.draw(sheet, Timestamp::now()))?;
        }
        Ok(SUCCESS)
    }

    pub fn evidence(&self, EvidenceArgs { which, section, page, all, scorecard }: &EvidenceArgs) -> Result<Status> {
        let run = which.run.as_deref();
        if *scorecard {
            let scorecard = evidence::scorecard(&self.service.store, &self.service.find(run)?)?;
            output::data(output::harmless(&format!("{}\n", json!(scorecard))))?;
        } else if self.output.is_json {
            output::json(&evidence::json(&self.dossier(run)?, *section))?;
        } else {
            let width = output::size(io::stdout()).map(|(columns, _)| columns);
            output::painted(evidence::text(&self.dossier(run)?, *section, (!all).then_some(*page), width)?)?;
        }
        Ok(SUCCESS)
    }

    pub fn usage(&self, since: Option<Date>) -> Result<Status> {
        let workspace = self.named_workspace()?;
        let totals = Totals::of(&self.service.store.summaries()?, workspace.as_deref(), since, &TimeZone::system());
        self.output.show(&totals, |sheet| totals.draw(sheet))?;
        Ok(SUCCESS)
    }

    pub fn report(&self, ReportArgs { which, output: file, markdown }: ReportArgs) -> Result<Status> {
        let dossier = self.dossier(which.run.as_deref())?;
        let (report, extension) =
            if markdown { (report::markdown(&dossier), "md") } else { (report::html(&dossier), "html") };
        let needs_file = self.output.is_json || (!markdown && io::stdout().is_terminal());
        let path = match file {
            Some(path) if path.as_os_str() != "-" => {
                let written =
                    path.parent().map_or(Ok(()), fs_err::create_dir_all).and_then(|()| fs_err::write(&path, report));
                written.map_err(|error| Error::invalid("--output", error.to_string()))?;
                std::path::absolute(path)?
            }
            None if needs_file => self.save(Shelf::Reports, &format!("{}.{extension}", dossier.run.id), &report)?,
            _ => {
                output::data(report)?;
                return Ok(SUCCESS);
            }
        };
        let path = path.display().to_string();
        self.output.show(&json!({"run_id": dossier.run.id, "path": path}), |sheet| {
            sheet.whole(&path);
        })?;
        Ok(SUCCESS)
    }

    /// Writes a file that only the user can read, in Soluna's cache.
    pub fn save(&self, shelf: Shelf, name: &str, text: &str) -> Result<PathBuf> {
        let directory = self.dirs.shelf(shelf);
        dirs::create_private(&directory)?;
        dirs::write_private(&directory.join(name), text.as_bytes())?;
        Ok(directory.join(name))
    }

    fn dossier(&self, run: Option<&str>) -> Result<Dossier> {
        Dossier::open(&self.service.store, &self.service.find(run)?)
    }
}
