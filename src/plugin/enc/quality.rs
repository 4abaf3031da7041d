//! From `qfactor`, `bitrate` and `tune` to each picture's quantisation.

use std::sync::Arc;

use gst::ClockTime;

use crate::codec::encode::{BOX_HEADER_BYTES, Cap, EncodePlan, Mode, Quantisation, Steps, Tune};
use crate::error::SettingError;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quality {
    pub qfactor: f64,
    /// In kbit/s, or 0 for no cap.
    pub bitrate: u32,
    pub tune: Tune,
}

impl Quality {
    pub fn is_capped(&self) -> bool {
        self.bitrate > 0
    }

    pub fn mode(&self) -> Result<Mode, SettingError> {
        let uncapped = Mode::for_qfactor(self.qfactor)?;
        Ok(if self.is_capped() && uncapped == Mode::Lossless { Mode::Lossy } else { uncapped })
    }
}

/// A quality, worked out for a plan.
#[derive(Clone)]
pub struct RateControl {
    pub plan: Arc<EncodePlan>,
    pub quality: Quality,
    rule: Rule,
}

#[derive(Clone)]
enum Rule {
    Fixed(Arc<Steps>),
    /// With the size of an output buffer that holds only headers.
    Capped {
        min_bytes: u64,
    },
}

impl RateControl {
    pub fn new(plan: Arc<EncodePlan>, quality: Quality) -> RateControl {
        let rule = match quality.is_capped() {
            true => Rule::Capped { min_bytes: (Cap::least_bytes(&plan) + BOX_HEADER_BYTES) as u64 },
            false => Rule::Fixed(Arc::new(Steps::new(&plan, quality.qfactor, quality.tune))),
        };
        RateControl { plan, quality, rule }
    }

    /// The quantisation for a picture of this duration, and the cap on its buffer in bytes, or 0 for none.
    pub fn quantisation(&self, duration: Option<ClockTime>) -> Result<(Quantisation, u64), SettingError> {
        let Quality { qfactor, bitrate, tune } = self.quality;
        let min_bytes = match &self.rule {
            Rule::Fixed(steps) => return Ok((Quantisation::Fixed(steps.clone()), 0)),
            Rule::Capped { min_bytes } => *min_bytes,
        };
        let refuse = |cause: String| SettingError::new(format!("bitrate={bitrate}"), cause);
        let duration = duration.filter(|duration| !duration.is_zero()).ok_or_else(|| {
            refuse("it needs a frame rate in the caps or a duration on each buffer, and there is neither".into())
        })?;
        // At 1 kbit/s a byte takes this long.
        const BYTE_NS: u128 = 8_000_000;
        let nanoseconds = u128::from(duration.nseconds());
        let target = u64::try_from(u128::from(bitrate) * nanoseconds / BYTE_NS).unwrap_or(u64::MAX);
        if target < min_bytes {
            return Err(refuse(format!(
                "it leaves {target} bytes for a picture of {:?}, whose headers alone take {min_bytes}, or {} kbit/s",
                std::time::Duration::from(duration),
                (u128::from(min_bytes) * BYTE_NS).div_ceil(nanoseconds),
            )));
        }
        // Room for a box is always left, since downstream can ask for one after the picture is coded.
        let bytes = usize::try_from(target).unwrap_or(usize::MAX) - BOX_HEADER_BYTES;
        Ok((Quantisation::Capped(Cap { bytes, qfactor, tune }), target))
    }
}
