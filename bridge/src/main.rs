fn main() -> std::process::ExitCode {
    pooled::main(pooled::Computer)
}
