//! An entry's name, which older tools and Windows do not write in UTF-8.

use rawzip::extra_fields::ExtraFieldId;
use rawzip::{ZipFileHeaderRecord, crc32};

/// The bytes from 128 on in code page 437, which is the format's own.
const UPPER_HALF: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
    └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";

/// Many tools write UTF-8 without setting its flag.
pub fn in_unicode(record: &ZipFileHeaderRecord) -> Option<String> {
    let path = record.file_path();
    let mut fields = record.extra_fields();
    let field = fields.find(|(id, _)| *id == ExtraFieldId::INFO_ZIP_UNICODE_PATH);
    // The checksum tells whether a tool that does not know the field has renamed the entry since.
    let header = [&[1][..], &crc32(path.as_bytes()).to_le_bytes()].concat();
    let name = field.and_then(|(_, data)| data.strip_prefix(&header[..]));
    let name = name.filter(|name| !name.is_empty()).unwrap_or(path.as_bytes());
    str::from_utf8(name).ok().map(String::from)
}

/// Windows writes its own country's code page, so this may misspell a name. It never merges two.
pub fn guess(record: &ZipFileHeaderRecord) -> String {
    let upper = |byte: u8| UPPER_HALF.chars().nth(byte.checked_sub(128)?.into());
    record.file_path().as_bytes().iter().map(|&byte| upper(byte).unwrap_or(byte.into())).collect()
}
