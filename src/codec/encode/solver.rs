//! Finds where a falling function is 0, by interpolation and by secants that stay within what is known.

/// The limits of a slope, and of one move. They keep a flat stretch of the function from throwing the search far off.
const SLOPES: (f64, f64) = (-20.0, -0.1);
const MAX_MOVE: f64 = 4.0;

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
                (((y - last_y) * across + self.slope * weight) / (across * across + weight)).clamp(SLOPES.0, SLOPES.1);
        }
        *if y > 0.0 { &mut self.too_low } else { &mut self.too_high } = Some(x);
        let proposed = x - (y / self.slope).clamp(-MAX_MOVE, MAX_MOVE);
        match self.too_low.zip(self.too_high) {
            Some((low, high)) if !(low < proposed && proposed < high) => f64::midpoint(low, high),
            _ => proposed,
        }
    }
}

/// The root, and the slope there, from the values `y` at three evenly spaced and rising `x`.
pub fn interpolate(x: [f64; 3], y: [f64; 3]) -> (f64, f64) {
    let (spacing, first) = (x[1] - x[0], usize::from(y[1] > 0.0));
    let secant = ((y[first + 1] - y[first]) / spacing).clamp(SLOPES.0, SLOPES.1);
    let nearest = first + usize::from(y[first + 1] > 0.0);
    let linear = x[nearest] - (y[nearest] / secant).clamp(-MAX_MOVE, MAX_MOVE);
    // One Newton step on the parabola through all three points. Outside them it is no better than the line.
    let inside = linear.clamp(x[first], x[first + 1]);
    let curvature = ((y[0] - 2.0 * y[1] + y[2]) / (2.0 * spacing * spacing)).clamp(secant / 2.0, -secant / 2.0);
    let slope = secant + curvature * (2.0 * inside - x[first] - x[first + 1]);
    (linear - curvature * (inside - x[first]) * (inside - x[first + 1]) / slope, slope)
}
