//! A tool's normal schema as a grammar of XML parameters.

use std::fmt::Write;

use llguidance::ParserFactory;
use pooled_protocol::request::ToolInput;
use serde_json::{Value, json};

use super::normal::{Keywords, TYPES, list, normalize, reference};
use super::values::{Strings, Values};
use super::{Kind, Layout, Parameter, Shape};
use crate::dialect::{PARAMETER_CLOSE, PARAMETER_OPEN};
use crate::lark::{self, literal, regex};

/// Free text goes line by line, so that each line starts from a state whose mask is quick.
const DEFINITIONS: &str = r#"
text: LINE* "</parameter>\n"
LINE: /[^\n]*\n/ & ~"</parameter>\n"
UNCLOSED: ~(/(?s:.*\n)?<\/parameter>(?s:\n.*)?/)
"#;
/// Text that a second parser holds to a grammar. Even an empty one has its line. Joined to the
/// closing tag, a pattern would need a walk of the whole vocabulary for every token.
const GUARDED: &str = "LINE text";
/// They speak of the arguments as a whole.
const UNENFORCEABLE: [&str; 5] =
    ["patternProperties", "minProperties", "maxProperties", "const", "enum"];
/// Steps through references and unions, and bytes of grammar.
const MAX_STEPS: usize = 50_000;
const STEPS_TO_COMPILE: usize = 100;
const MAX_DEPTH: usize = 32;
const MAX_GRAMMAR_BYTES: usize = 1 << 20;
const MAX_UNTRIED_BYTES: usize = 4_096;
const MAX_FORMS: usize = 128;
const TOO_LARGE: &str = "too large for this model's form of calls";

pub fn arguments(
    normal: &Value,
    keywords: &mut Keywords,
    factory: &ParserFactory,
) -> Result<Shape, String> {
    let definitions = String::new();
    let mut writer =
        Writer { normal, keywords, factory, steps: 0, definitions, rules: 0, has_one_form: true };
    let forms = writer.forms(normal, 0)?;
    writer.has_one_form = forms.len() == 1;
    let mut sequences = Vec::new();
    for form in &forms {
        sequences.extend(writer.sequence(form)?);
    }
    if sequences.is_empty() {
        return Err(format!("{}no arguments fit", lark::UNSATISFIABLE));
    }
    // The reader does not know which form the model has taken.
    let mut named = Vec::<(String, Parameter)>::new();
    for &(name, _) in forms.iter().flat_map(|form| &form.properties) {
        if named.iter().all(|known| known.0 != name) {
            let schemas = forms.iter().map(|form| form.schema(Some(name)));
            named.push((name.into(), writer.parameter(schemas)?));
        }
    }
    let others = writer.parameter(forms.iter().map(|form| form.schema(None)))?;
    let rule = format!("({}){DEFINITIONS}{}", sequences.join(" | "), writer.definitions);
    // Its parts are known to compile, and reading Lark takes longer than all of them.
    if !writer.has_one_form || rule.len() > MAX_UNTRIED_BYTES {
        lark::check(factory, format!("start: {rule}"))?;
    }
    Ok(Shape { rule, layout: Layout::Xml { named, others } })
}

pub fn text(grammar: Option<String>) -> Shape {
    let value = if grammar.is_some() { GUARDED } else { "text" };
    let rule = format!("{} {value}{DEFINITIONS}", opening(ToolInput::TEXT_KEY));
    Shape { rule, layout: Layout::XmlText(Parameter { kind: Kind::Verbatim, grammar }) }
}

struct Writer<'a> {
    normal: &'a Value,
    keywords: &'a mut Keywords,
    factory: &'a ParserFactory,
    steps: usize,
    definitions: String,
    rules: usize,
    /// Only then does a name tell the reader which grammar its value has.
    has_one_form: bool,
}

/// One way to give the arguments. Each must satisfy all of its schemas.
#[derive(Clone, Default)]
struct Form<'a> {
    properties: Vec<(&'a str, Vec<&'a Value>)>,
    required: Vec<&'a str>,
    others: Vec<&'a Value>,
}

impl<'a> Writer<'a> {
    fn forms(&mut self, schema: &'a Value, depth: usize) -> Result<Vec<Form<'a>>, String> {
        if !self.step(depth)? || !Values::new(schema).may_be_object() {
            return Ok(Vec::new());
        }
        let unenforced = UNENFORCEABLE.into_iter().filter(|key| schema.get(key).is_some());
        self.keywords.dropped.extend(unenforced.map(String::from));
        let mut forms = vec![Form::new(schema)];
        for union in unions(self.normal, schema) {
            let mut merged = Vec::new();
            for branch in union {
                for other in self.forms(branch, depth + 1)? {
                    merged.extend(forms.iter().map(|form| form.merged(&other)));
                    if merged.len() > MAX_FORMS {
                        return Err(TOO_LARGE.into());
                    }
                }
            }
            forms = merged;
        }
        Ok(forms)
    }

    /// False where references have gone in a circle.
    fn step(&mut self, depth: usize) -> Result<bool, String> {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.definitions.len() > MAX_GRAMMAR_BYTES {
            return Err(TOO_LARGE.into());
        }
        Ok(depth <= MAX_DEPTH)
    }

    /// None if a required argument can have no value.
    fn sequence(&mut self, form: &Form) -> Result<Option<String>, String> {
        let mut items = vec![literal("")];
        for &(name, _) in &form.properties {
            if name.contains('\n') {
                return Err("a line break in the name of a property".into());
            }
            match (self.value(&form.schema(Some(name)))?, form.required.contains(&name)) {
                (Some(value), true) => items.push(format!("{} {value}", opening(name))),
                (Some(value), false) => items.push(format!("({} {value})?", opening(name))),
                (None, true) => return Ok(None),
                (None, false) => {}
            }
        }
        if let Some(value) = self.value(&form.schema(None))? {
            let taken = form.properties.iter().map(|(name, _)| format!(" & ~{}", opening(name)));
            let any = regex(&format!("{PARAMETER_OPEN}[^<>\n]+>\n"));
            let name = self.define("NAME", any + &taken.collect::<String>());
            items.push(format!("({name} {value})*"));
        }
        Ok(Some(items.join(" ")))
    }

    /// The rule for a value and its closing tag.
    fn value(&mut self, schema: &Value) -> Result<Option<String>, String> {
        let Values { strings, other_types } = self.values(schema, 0)?;
        let close = literal(PARAMETER_CLOSE);
        let mut branches = Vec::new();
        match strings {
            // JSON is text too, and the reader tells which it was.
            Strings::All => return Ok(Some("text".into())),
            Strings::Listed(mut strings) => {
                strings.retain(|text| !text.split('\n').any(|line| line == PARAMETER_CLOSE.trim()));
                let closed = strings.iter().map(|text| literal(&[text, PARAMETER_CLOSE].concat()));
                let closed: Vec<_> = closed.collect();
                branches.extend(
                    (!closed.is_empty()).then(|| self.define("STRING", closed.join(" | "))),
                );
            }
            Strings::Some(_) if self.has_one_form => return Ok(Some(GUARDED.into())),
            Strings::Some(terminal) => {
                branches.push(self.define("STRING", format!("(({terminal}) & UNCLOSED) {close}")));
            }
            Strings::None => {}
        }
        if other_types != 0 {
            branches.extend(self.json(schema)?.map(|json| format!("{json} {close}")));
        }
        Ok((!branches.is_empty()).then(|| self.define("value", branches.join(" | "))))
    }

    fn parameter(&mut self, schemas: impl Iterator<Item = Value>) -> Result<Parameter, String> {
        let schema = json!({"anyOf": schemas.collect::<Vec<_>>()});
        let Values { strings, other_types } = self.values(&schema, 0)?;
        if matches!(strings, Strings::None) {
            return Ok(Parameter { kind: Kind::Verbatim, grammar: None });
        }
        let json = if other_types == 0 { None } else { self.json(&schema)? };
        let mut grammar = None;
        if let (Strings::Some(terminal), true) = (strings, self.has_one_form) {
            let json = json.as_ref().map(|json| format!(" | {json}")).unwrap_or_default();
            let lark = format!("start: STRING{json}\nSTRING: {terminal}");
            lark::check(self.factory, grammar.insert(lark).clone())?;
            self.steps += STEPS_TO_COMPILE;
        }
        Ok(Parameter { kind: json.map_or(Kind::String, Kind::Either), grammar })
    }

    /// The rule for the values that are no strings, if there are any.
    fn json(&mut self, schema: &Value) -> Result<Option<String>, String> {
        let mut alone = normalize(self.normal, schema, false, self.keywords)?;
        alone["type"] = TYPES[1..].iter().copied().filter(|name| *name != "integer").collect();
        let rule = lark::json(alone.clone(), true);
        self.steps += rule.len() / (MAX_GRAMMAR_BYTES / MAX_STEPS);
        match lark::check_json(self.factory, alone) {
            Ok(()) => Ok(Some(rule)),
            Err(error) if error.starts_with(lark::UNSATISFIABLE) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn values(&mut self, schema: &Value, depth: usize) -> Result<Values, String> {
        if !self.step(depth)? {
            return Ok(Values::NONE);
        }
        let mut values = Values::new(schema);
        for union in unions(self.normal, schema) {
            let mut either = Values::NONE;
            for branch in union {
                either = either.or(self.values(branch, depth + 1)?);
            }
            values = values.and(either);
        }
        self.steps += values.strings.bytes() / 256;
        Ok(values)
    }

    fn define(&mut self, kind: &str, body: String) -> String {
        self.rules += 1;
        let name = format!("{kind}_{}", self.rules);
        let _ = writeln!(self.definitions, "{name}: {body}");
        name
    }
}

impl<'a> Form<'a> {
    fn new(schema: &'a Value) -> Self {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let is_open = schema.get("patternProperties").is_none();
        let mut form = Self {
            properties: properties.map(|(name, schema)| (name.as_str(), vec![schema])).collect(),
            required: list(&schema["required"]).iter().filter_map(Value::as_str).collect(),
            others: schema.get("additionalProperties").filter(|_| is_open).into_iter().collect(),
        };
        form.required.clone().into_iter().for_each(|name| form.list(name));
        form
    }

    fn list(&mut self, name: &'a str) {
        if self.properties.iter().all(|known| known.0 != name) {
            self.properties.push((name, self.others.clone()));
        }
    }

    fn merged(&self, other: &Self) -> Self {
        let mut form = self.clone();
        other.properties.iter().for_each(|&(name, _)| form.list(name));
        for (name, schemas) in &mut form.properties {
            schemas.extend(other.schemas(Some(name)));
        }
        form.required.extend(&other.required);
        form.others.extend(&other.others);
        form
    }

    fn schemas(&self, name: Option<&str>) -> &[&'a Value] {
        let listed = self.properties.iter().find(|known| Some(known.0) == name);
        listed.map_or(&self.others, |known| &known.1)
    }

    /// Of the property with this name, or of those that are not listed.
    fn schema(&self, name: Option<&str>) -> Value {
        json!({"allOf": self.schemas(name)})
    }
}

/// A value satisfies one branch of each.
fn unions<'a>(normal: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a [Value]> {
    let target = reference(schema).map(|index| &normal["$defs"][index]);
    let parts = target.into_iter().chain(list(&schema["allOf"])).map(std::slice::from_ref);
    parts.chain(["anyOf", "oneOf"].into_iter().filter_map(|key| schema.get(key)).map(list))
}

fn opening(name: &str) -> String {
    literal(&format!("{PARAMETER_OPEN}{name}>\n"))
}
