//! Finds where a falling function is 0, by secants that stay within what is known.

#[derive(Default)]
pub struct Solver {
    pub slope: f64,
    /// A secant of this length counts as much as the slope so far. The function's roughness misleads shorter ones.
    trusted_length: f64,
    last: Option<(f64, f64)>,
    too_low: Option<f64>,
    too_high: Option<f64>,
    pub trials: u32,
}

impl Solver {
    pub fn new(slope: f64, trusted_length: f64) -> Solver {
        Solver { slope, trusted_length, ..Solver::default() }
    }

    /// Goes on with a function of slightly other values, but the same slope.
    pub fn restart(&mut self, trusted_length: f64) {
        *self = Solver::new(self.slope, trusted_length);
    }

    /// Where to look, given the value `y` at `x`.
    pub fn next(&mut self, x: f64, y: f64) -> f64 {
        self.trials += 1;
        if let Some((last_x, last_y)) = self.last.replace((x, y)) {
            let (across, weight) = (x - last_x, self.trusted_length.powi(2));
            self.slope =
                (((y - last_y) * across + self.slope * weight) / (across * across + weight)).clamp(-20.0, -0.1);
        }
        *if y > 0.0 { &mut self.too_low } else { &mut self.too_high } = Some(x);
        let proposed = x - (y / self.slope).clamp(-4.0, 4.0);
        match self.too_low.zip(self.too_high) {
            Some((low, high)) if !(low < proposed && proposed < high) => f64::midpoint(low, high),
            _ => proposed,
        }
    }
}
