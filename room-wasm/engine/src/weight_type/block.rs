//! One block of 4 to 6 bits, taken apart: from and to a file's order, the plain order and floats.

use bytemuck::{bytes_of, bytes_of_mut};
use half::f16;

use super::WeightType;
use super::format::{Format, WIDE_BLOCK};

const NIBBLES: u32 = 0x0f0f_0f0f;

pub struct Block {
    weight_type: WeightType,
    format: Format,
    /// `d` and `m`.
    scales: [f16; 2],
    /// Each group's factor and floor factor.
    factors: Box<[[i8; 2]; 16]>,
    /// Four neighbouring quants in each. With the arrays apart, the compiler sees that the format
    /// stays constant.
    quads: Box<[u32; WIDE_BLOCK / 4]>,
}

/// A byte of a block, and a bit of it.
type Place = (usize, usize);

impl Block {
    #[inline(always)]
    pub fn new(weight_type: WeightType) -> Self {
        let format = weight_type.format().expect("a quantized type");
        // Blocks of 32 have no factors, and add their `m`.
        let (factors, quads) = (Box::new([[1, -1]; _]), Box::new([0; _]));
        Self { weight_type, format, scales: [f16::ZERO; 2], factors, quads }
    }

    /// Where a file's block has its scales and its factors.
    #[inline(always)]
    pub fn header_in_file(weight_type: WeightType) -> [usize; 2] {
        if weight_type == WeightType::Q6_K { [208, 192] } else { [0, 4] }
    }

    #[inline(always)]
    pub fn read_file(&mut self, bytes: &[u8]) {
        let (format, [scales, factors]) = (self.format, Self::header_in_file(self.weight_type));
        self.read_scales(&bytes[scales..]);
        let c = &bytes[factors..];
        for (j, factors) in self.factors[..factor_count(format)].iter_mut().enumerate() {
            *factors = match (format.has_floor, j) {
                (false, _) => [c[j], 0],
                (true, ..4) => [c[j] & 63, c[j + 4] & 63],
                (true, _) => [c[j + 4] & 15 | c[j - 4] >> 6 << 4, c[j + 4] >> 4 | c[j] >> 6 << 4],
            }
            .map(u8::cast_signed);
        }
        // Four quads at a time, which are neighbours in the file too.
        for (four, quads) in
            self.quads.as_chunks_mut::<4>().0[..format.weights / 16].iter_mut().enumerate()
        {
            let [low, high] = quad_in_file(self.weight_type, format, 4 * four);
            let (lows, highs) = (&bytes[low.0..][..16], &bytes[high.0..][..16]);
            for (n, quants) in quads.iter_mut().enumerate() {
                let high = match self.weight_type {
                    WeightType::Q5_0 => spread(word(highs) >> (high.1 + 4 * n)),
                    _ => word(&highs[4 * n..]) >> high.1,
                };
                *quants =
                    word(&lows[4 * n..]) >> low.1 & NIBBLES | (high & format.high_mask()) << 4;
            }
        }
    }

    /// `bytes` are zeros.
    pub fn write_file(&self, bytes: &mut [u8]) {
        let (format, [scales, factors]) = (self.format, Self::header_in_file(self.weight_type));
        self.write_scales(&mut bytes[scales..]);
        let c = &mut bytes[factors..];
        for (j, factors) in self.factors[..factor_count(format)].iter().enumerate() {
            let [step, floor] = factors.map(i8::cast_unsigned);
            match (format.has_floor, j) {
                (false, _) => c[j] = step,
                (true, ..4) => (c[j], c[j + 4]) = (step, floor),
                (true, _) => {
                    c[j + 4] = step & 15 | floor << 4;
                    c[j - 4] |= step >> 4 << 6;
                    c[j] |= floor >> 4 << 6;
                }
            }
        }
        for (quad, quants) in self.quads[..format.weights / 4].iter().enumerate() {
            let high = quants >> 4 & format.high_mask();
            let high = if self.weight_type == WeightType::Q5_0 { gather(high) } else { high };
            for ((at, bit), bits) in quad_in_file(self.weight_type, format, quad)
                .into_iter()
                .zip([quants & NIBBLES, high])
            {
                let merged = word(&bytes[at..]) | bits << bit;
                bytes[at..][..4].copy_from_slice(&merged.to_le_bytes());
            }
        }
    }

    pub fn read_plain(&mut self, bytes: &[u8]) {
        let format = self.format;
        self.read_scales(bytes);
        let (header, runs) = bytes.split_at(format.header_bytes());
        let c = &header[format.scale_bytes()..];
        for (j, factors) in self.factors[..factor_count(format)].iter_mut().enumerate() {
            let floor = || c[j] >> 6 << 4 | (word(&c[8..]) >> (4 * j)) as u8 & 15;
            let unsigned = if format.has_floor { [c[j] & 63, floor()] } else { [c[j], 0] };
            *factors = unsigned.map(u8::cast_signed);
        }
        for (run, quads) in runs.chunks(format.quant_bytes()).zip(self.quads.chunks_mut(8)) {
            for (quad, quants) in quads.iter_mut().enumerate() {
                let [low, high] =
                    quad_in_plain(format, quad).map(|(at, bit)| word(&run[at..]) >> bit);
                *quants = low & NIBBLES | (high & format.high_mask()) << 4;
            }
        }
    }

    #[inline(always)]
    pub fn write_plain(&self, bytes: &mut [u8]) {
        let format = self.format;
        self.write_scales(bytes);
        let (header, runs) = bytes.split_at_mut(format.header_bytes());
        let c = &mut header[format.scale_bytes()..];
        c.fill(0);
        for (j, factors) in self.factors[..factor_count(format)].iter().enumerate() {
            let [step, floor] = factors.map(i8::cast_unsigned);
            c[j] = step | floor >> 4 << 6;
            if format.has_floor {
                c[8 + j / 2] |= (floor & 15) << (4 * (j % 2));
            }
        }
        for (run, quads) in
            runs.chunks_exact_mut(format.quant_bytes()).zip(self.quads.as_chunks::<8>().0)
        {
            let mut words = [0; 6];
            for (quad, quants) in quads.iter().enumerate() {
                let [low, high] = quad_in_plain(format, quad);
                words[low.0 / 4] |= (quants & NIBBLES) << low.1;
                words[high.0 / 4] |= (quants >> 4 & format.high_mask()) << high.1;
            }
            run.copy_from_slice(&bytes_of(&words)[..run.len()]);
        }
    }

    #[inline(always)]
    fn read_scales(&mut self, bytes: &[u8]) {
        let length = self.format.scale_bytes();
        bytes_of_mut(&mut self.scales)[..length].copy_from_slice(&bytes[..length]);
    }

    #[inline(always)]
    fn write_scales(&self, bytes: &mut [u8]) {
        let length = self.format.scale_bytes();
        bytes[..length].copy_from_slice(&bytes_of(&self.scales)[..length]);
    }

    fn step_and_floor(&self, group: usize) -> [f32; 2] {
        let ([d, m], [step, floor]) = (self.scales.map(f16::to_f32), self.factors[group]);
        [d * f32::from(step), -m * f32::from(floor)]
    }

    pub fn to_floats(&self, out: &mut [f32]) {
        let (length, zero) = (self.format.group, f32::from(self.format.zero()));
        let groups = out.chunks_mut(length).zip(bytes_of(&*self.quads).chunks(length));
        for (group, (out, quants)) in groups.enumerate() {
            let [step, floor] = self.step_and_floor(group);
            for (value, &quant) in out.iter_mut().zip(quants) {
                *value = step * (f32::from(quant) - zero) + floor;
            }
        }
    }

    /// Spreads each group's quants over its range. llama.cpp's quantizer searches for better steps.
    pub fn round(&mut self, values: &[f32]) {
        let format = self.format;
        let (zero, top) = (f32::from(format.zero()), ((1 << format.bits) - 1) as f32);
        let mut ideal = [[0.0; 2]; 16];
        for (ideal, values) in ideal.iter_mut().zip(values.chunks(format.group)) {
            let [low, high] = [f32::min, f32::max].map(|end| values.iter().copied().fold(0.0, end));
            let centred = [extreme(values.iter().copied()) / -zero, 0.0];
            *ideal = if format.has_floor { [(high - low) / top, -low] } else { centred };
        }
        if format.has_factors() {
            let largest = if format.has_floor { 63.0 } else { -128.0 };
            for (side, scale) in self.scales.iter_mut().enumerate() {
                *scale = f16::from_f32(extreme(ideal.iter().map(|both| both[side])) / largest);
                for (factors, ideal) in self.factors.iter_mut().zip(ideal) {
                    let factor = (ideal[side] / scale.to_f32()).round() as i8;
                    factors[side] = if format.has_floor { factor.min(63) } else { factor };
                }
            }
        } else {
            self.scales = [ideal[0][0], -ideal[0][1]].map(f16::from_f32);
        }
        for (group, values) in values.chunks(format.group).enumerate() {
            let [step, floor] = self.step_and_floor(group);
            let quants = &mut bytes_of_mut(&mut *self.quads)[group * format.group..];
            for (quant, value) in quants.iter_mut().zip(values) {
                *quant = ((value - floor) / step + zero + 0.5).min(top) as u8;
            }
        }
    }
}

/// Where a file's block has a quad's nibbles and its high bits. Each takes the same bits of four
/// bytes, but Q5_0's high bits are neighbours.
#[inline(always)]
fn quad_in_file(weight_type: WeightType, format: Format, quad: usize) -> [Place; 2] {
    let (j, l) = (quad / 8, quad % 8 * 4);
    let nibbles = format.block_bytes() - format.weights / 2;
    match weight_type {
        WeightType::Q6_K => {
            let (n, g) = (j / 4, j % 4);
            [(64 * n + 32 * (g % 2) + l, 4 * (g / 2)), (128 + 32 * n + l, 2 * g)]
        }
        WeightType::Q4_K | WeightType::Q5_K => {
            [(nibbles + 32 * (j / 2) + l, 4 * (j % 2)), (16 + l, j)]
        }
        _ => [(nibbles + l % 16, 4 * (l / 16)), (2, l)],
    }
}

/// Where 32 weights in the plain order have a quad's nibbles and its high bits.
#[inline(always)]
pub const fn quad_in_plain(format: Format, quad: usize) -> [Place; 2] {
    let (length, half) = (format.group / 4, format.group / 8);
    let (group, within) = (quad / length, quad % length);
    let low = format.high_bits() + group * half + within % half;
    [(4 * low, 4 * (within / half)), (4 * group, within * format.high_bits())]
}

#[inline(always)]
fn factor_count(format: Format) -> usize {
    if format.has_factors() { format.weights / format.group } else { 0 }
}

#[inline(always)]
fn word(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}

/// Bits 0 to 3 become bit 0 of each byte.
#[inline(always)]
fn spread(bits: u32) -> u32 {
    (bits & 15) * 0x0020_4081
}

/// Bit 0 of each byte becomes bits 0 to 3.
fn gather(bits: u32) -> u32 {
    bits.wrapping_mul(0x1020_4080) >> 28
}

/// The value of the largest magnitude.
fn extreme(values: impl Iterator<Item = f32>) -> f32 {
    values.fold(0.0, |extreme, x| if x.abs() > extreme.abs() { x } else { extreme })
}
