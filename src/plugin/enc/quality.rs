//! From `qfactor`, `target-psnr`, `bitrate` and `tune` to each picture's quantisation.

use std::sync::Arc;

use gst::ClockTime;

use crate::codec::encode::{BOX_HEADER_BYTES, Cap, EncodePlan, Mode, Quantisation, Steps, Tune};
use crate::error::SettingError;

/// Up to this PSNR in dB, the rounding of 16-bit coefficients costs 10-bit video nothing.
const MAX_NARROW_PSNR: f64 = 60.0;
/// Under a cap of more bits a sample than this, photographs too reach steps at which it does.
const MAX_NARROW_BITS: f64 = 2.5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quality {
    pub qfactor: f64,
    /// In dB, or 0 if unset. It overrules `qfactor` and `tune`.
    pub target_psnr: f64,
    /// In kbit/s, or 0 for no cap.
    pub bitrate: u32,
    pub tune: Tune,
}

impl Quality {
    /// Whether each picture's steps are found by trials, for which it must be coded whole.
    pub fn is_searched(&self) -> bool {
        self.bitrate > 0 || self.target_psnr > 0.0
    }

    /// `sample_rate` counts the samples of all components in a second, where the caps tell that.
    pub fn mode(&self, sample_rate: Option<f64>) -> Result<Mode, SettingError> {
        let is_generous = sample_rate.is_some_and(|rate| f64::from(self.bitrate) * 1e3 > MAX_NARROW_BITS * rate);
        Ok(match Mode::for_qfactor(self.qfactor)? {
            _ if self.target_psnr > MAX_NARROW_PSNR => Mode::FineLossy,
            _ if self.target_psnr > 0.0 => Mode::Lossy,
            // Under a cap alone, graphics reach the finest steps at any rate.
            Mode::Lossless if self.bitrate > 0 && (self.tune == Tune::Psnr || is_generous) => Mode::FineLossy,
            Mode::Lossless if self.bitrate > 0 => Mode::Lossy,
            mode => mode,
        })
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
    Uncapped(Quantisation),
    /// With the size of an output buffer that holds only headers.
    Capped {
        min_bytes: u64,
    },
}

impl RateControl {
    pub fn new(plan: Arc<EncodePlan>, quality: Quality) -> RateControl {
        let rule = match quality {
            Quality { bitrate: 1.., .. } => {
                Rule::Capped { min_bytes: (Cap::min_bytes(&plan) + BOX_HEADER_BYTES) as u64 }
            }
            Quality { target_psnr: target, .. } if target > 0.0 => {
                Rule::Uncapped(Quantisation::Psnr { target, max_bytes: None })
            }
            Quality { qfactor, tune, .. } => {
                Rule::Uncapped(Quantisation::Fixed(Arc::new(Steps::new(&plan, qfactor, tune))))
            }
        };
        RateControl { plan, quality, rule }
    }

    /// The quantisation for a picture of this duration, and the cap on its buffer in bytes, or 0 for none.
    pub fn quantisation(&self, duration: Option<ClockTime>) -> Result<(Quantisation, u64), SettingError> {
        let Quality { qfactor, target_psnr, bitrate, tune } = self.quality;
        let min_bytes = match &self.rule {
            Rule::Uncapped(quantisation) => return Ok((quantisation.clone(), 0)),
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
        let quantisation = match target_psnr > 0.0 {
            true => Quantisation::Psnr { target: target_psnr, max_bytes: Some(bytes) },
            false => Quantisation::Capped(Cap { bytes, qfactor, tune }),
        };
        Ok((quantisation, target))
    }
}
