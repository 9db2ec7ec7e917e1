//! A run's receipt, with all that must be said for it to be honest.

use std::collections::BTreeSet;

use serde::Serialize;

use super::figures::{self, count, plural};
use super::sheet::Column::{Left, Right};
use super::sheet::{Line, Sheet, Tone};
use crate::domain::receipt::{self, Total};
use crate::domain::run::Run;
use crate::policy::PriceList;
use crate::text;

#[derive(Serialize)]
pub struct Receipt {
    pub lines: Vec<receipt::Line>,
    pub total: Total,
    /// The model whose price the estimate uses.
    pub sol: String,
    /// The date of this release's price list, if the run was priced by it alone.
    pub prices_as_of: Option<String>,
}

impl Receipt {
    pub fn of(run: &Run) -> Self {
        let (lines, sol, shipped) = (receipt::lines(run), run.settings.lanes.sol.model.clone(), PriceList::shipped());
        let has_list_price = |model: &String| run.settings.prices.get(model) == shipped.models.get(model);
        let is_listed = has_list_price(&sol) && lines.iter().all(|line| has_list_price(&line.model));
        Self { total: Total::of(&lines), prices_as_of: is_listed.then_some(shipped.as_of), lines, sol }
    }

    pub fn headline(&self) -> String {
        let Total { workers, tokens, usd, lower_bound, .. } = self.total;
        let (bound, usd) = (if lower_bound { "At least " } else { "" }, figures::usd(usd));
        format!("{bound}{usd} for {} and {} tokens", plural(workers, "worker"), count(tokens.total()))
    }

    /// Why the total is a lower bound, and the estimate beside it.
    pub fn remarks(&self) -> Vec<String> {
        let Total { unreported, tokens, usd_at_sol, .. } = self.total;
        let unpriced: BTreeSet<_> =
            self.lines.iter().filter(|line| line.usd.is_none()).map(|line| &line.model).collect();
        let estimate = |usd| format!("Estimate: the same tokens at {}'s price are {}.", self.sol, figures::usd(usd));
        let remarks = [
            (unreported > 0).then(|| format!("A lower bound: {} reported no usage.", plural(unreported, "worker"))),
            (!unpriced.is_empty())
                .then(|| format!("A lower bound: the policy has no price for {}.", text::list(unpriced, 3))),
            usd_at_sol.filter(|_| tokens.total() > 0).map(estimate),
        ];
        remarks.into_iter().flatten().collect()
    }

    pub fn basis(&self) -> String {
        let prices = match &self.prices_as_of {
            Some(date) => format!("API list prices of {date}"),
            None => "the prices that the run recorded, from your policy or an earlier release".into(),
        };
        format!("At {prices}. The commander's own tokens are not counted.")
    }

    /// Role, model, workers, input, cached, output and cost. The last row is the total.
    pub fn rows(&self) -> Vec<[String; 7]> {
        let row = |role: String, route: String, total: Total, cost: String| {
            let tokens = total.tokens;
            let [input, cached, output] =
                [tokens.input_tokens, tokens.cached_input_tokens, tokens.output_tokens].map(count);
            [role, route, total.workers.to_string(), input, cached, output, cost]
        };
        let lines = self.lines.iter().map(|line| {
            let total = Total::of(std::slice::from_ref(line));
            let cost = if line.usd.is_some() { figures::cost(&total) } else { "unpriced".into() };
            row(line.role.to_string(), format!("{} {}", line.model, line.effort), total, cost)
        });
        lines.chain([row("total".into(), String::new(), self.total, figures::cost(&self.total))]).collect()
    }

    pub fn draw(&self, sheet: &mut Sheet, remarks: impl IntoIterator<Item = String>) {
        if self.lines.is_empty() {
            return;
        }
        let columns = [
            Left("ROLE"),
            Left("MODEL"),
            Right("WORKERS"),
            Right("INPUT"),
            Right("CACHED"),
            Right("OUTPUT"),
            Right("COST"),
        ];
        sheet.table(columns, self.rows().into_iter().map(|row| row.map(Line::from)));
        for remark in remarks.into_iter().chain([self.basis()]) {
            sheet.line(Tone::Faint.paint(remark));
        }
    }
}
