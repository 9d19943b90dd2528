//! Texts to tokenize. None spells a marker, which a reference would take for the token.

const CODE: &[&str] = &[
    include_str!("../../../protocol/src/pass.rs"),
    include_str!("../../../bridge/relay/Cargo.toml"),
    include_str!("../../../Cargo.lock"),
    include_str!("../../../justfile"),
    include_str!("../../../dev"),
    "def f(x):\r\n\tif x >= 1_000.5e-3:\r\n\t\treturn {'a': [x**2, ...]}  # it's\r\n\r\n",
    "<div class=\"a b\">&nbsp;</div>\n\n\n<!-- x -->${HOME}/../a\\b?q=%20&r=0xFF;;\n",
];

const PROSE: &[&str] = &[
    "I'm sure they'd've SAID IT'S fine, WE'LL see; o'clock, ſ'ſ, don’t 1234567890 3.14",
    "Größe, cœur, São Tomé, İstanbul ıslak, Łódź, Tiếng Việt rất đẹp",
    "e\u{301} A\u{30a} \u{212b} \u{2126} q\u{323}\u{307} q\u{307}\u{323} \u{301}\u{301} \u{fb01}",
    "Съешь ещё этих мягких булок. Ξεσκεπάζω την ψυχοφθόρα βδελυγμία.",
    "今天天气很好，我们去公园散步吧！「你好」１２３ 〇一二 𠮷野家 \u{f900}",
    "吾輩は猫である。カタカナとﾊﾝｶｸ、か\u{3099}っこう",
    "다람쥐 헌 쳇바퀴에 타고파 \u{1112}\u{1161}\u{11ab}\u{1100}\u{1173}\u{11af}",
    "مَرْحَبًا بِالْعَالَمِ ١٢٣ می\u{200c}خواهم שָׁלוֹם עוֹלָם",
    "नमस्ते दुनिया, क्षत्रिय \u{958} १२३ বাংলা ভাষা தமிழ் மொழி తెలుగు",
    "สวัสดีครับ น้ำที่นี่ ພາສາລາວ ភាសាខ្មែរ မြန်မာစာ བོད་སྐད། አማርኛ ქართული",
    "😀😀 👍🏽 👨\u{200d}👩\u{200d}👧\u{200d}👦 🇯🇵🇧🇷 ❤\u{fe0f} 1\u{fe0f}\u{20e3} 🏳\u{fe0f}\u{200d}🌈!",
    "∀x∈ℝ: x² ≥ ½ Ⅷ 𝒜𝓁𝓅 ⠁⠃⠉⠼ ─┼─ € \u{0}\u{1b}[0m \u{7f} \u{feff} \u{fffd} \u{e000} \u{10ffff}",
];

const SPACES: &[&str] = &[
    " ", "\t", "\n", "\r\n", "\r", " \n", "\u{b}", "\u{c}", "\u{1c}", "\u{85}", "\u{a0}",
    "\u{2003}", "\u{200b}", "\u{2028}", "\u{3000}",
];

pub fn all() -> Vec<String> {
    let mut texts: Vec<String> = [CODE, PROSE].concat().into_iter().map(String::from).collect();
    for run in SPACES.iter().flat_map(|space| [1, 2, 3, 4, 17, 130, 1000].map(|n| space.repeat(n)))
    {
        texts.push(format!("{run}a{run}1{run}.{run}字{run}\u{301}{run}\n{run}"));
    }
    // Every kind of character beside every other.
    let pieces: Vec<char> = [PROSE, SPACES, SPACES].concat().concat().chars().collect();
    let mut rng = fastrand::Rng::with_seed(1);
    texts.extend((0..2000).map(|_| (0..40).map(|_| rng.choice(&pieces).unwrap()).collect()));
    texts
}
