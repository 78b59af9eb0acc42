fn main() -> std::process::ExitCode {
    cufault::main()
}
