//! A QR code as an SVG path.

use qrcode::{Color, EcLevel, QrCode};

/// The blank border that a scanner needs, in modules.
const MARGIN: usize = 4;

pub struct Qr {
    /// In modules, with the border.
    pub size: usize,
    /// The dark modules.
    pub path: String,
}

impl Qr {
    /// `None` for a text that is too long.
    pub fn of(text: &str) -> Option<Self> {
        // A screen is not scuffed, and less correction makes larger modules.
        let code = QrCode::with_error_correction_level(text, EcLevel::L).ok()?;
        let width = code.width();
        let dark = code.into_colors().into_iter().enumerate().filter(|it| it.1 == Color::Dark);
        let square = |(at, _)| format!("M{} {}h1v1h-1z", at % width + MARGIN, at / width + MARGIN);
        Some(Self { size: width + 2 * MARGIN, path: dark.map(square).collect() })
    }
}
