//! A fix that does nothing is no fix: what `replay` and `test` say of the bytes that a launch writes.

use std::fs;

use crate::common::{Ran, Scratch};
use serde_json::json;

const GUARD: &str = "setp.ge.u32 %p, %i, %n; @%p ret;";
const COPY: &str = "ld.global.u32 %v, [%from]; st.global.u32 [%to], %v;";
const TEST: &str = "version = 1\n[[test]]\nname = 't'\ncapsule = 'c.capsule'\nexpect = 'clean'\n";

/// A kernel in which `%from` is `&in[i]` and `%to` is `&out[i]`.
fn kernel(body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_75\n.address_size 64
.visible .entry work(.param .u64 source, .param .u64 target, .param .u32 count)\n{{
    .reg .pred %p; .reg .b32 %i, %n, %v, %t; .reg .b64 %in, %out, %from, %to;
    ld.param.u64 %in, [source]; ld.param.u64 %out, [target]; ld.param.u32 %n, [count];
    mov.u32 %i, %ctaid.x; mov.u32 %v, %ntid.x; mov.u32 %t, %tid.x; mad.lo.u32 %i, %i, %v, %t;
    mad.wide.u32 %from, %i, 4, %in; mad.wide.u32 %to, %i, 4, %out;
    {body}
    ret;\n}}\n"
    )
}

/// A folder with a failed launch's trace, and a copy of its capsule for a manifest to name.
struct Project {
    scratch: Scratch,
    device: &'static str,
}

impl Project {
    /// 256 threads run `body` with n = 200, on arrays of these lengths.
    fn of(device: &'static str, body: &str, [input, output]: [&str; 2]) -> Self {
        let project = Self { scratch: Scratch::new(), device };
        project.scratch.write("k.ptx", &kernel(body));
        project.scratch.write("app.py", include_str!("../programs/launch_arrays.py"));
        let run =
            ["run", "--guard", "--guard-align", "4", "-o", "trace", "--", "python3", "app.py"];
        project.cufault(&[&run[..], &["k.ptx", input, output]].concat()).exits(1);
        project.with_whole_capsule()
    }

    fn demo(cause: &str) -> Self {
        let project = Self { scratch: Scratch::new(), device: "cpu" };
        project.cufault(&["demo", cause, "-o", "trace"]).exits(0);
        project.with_whole_capsule()
    }

    fn with_whole_capsule(self) -> Self {
        let path = |name| self.scratch.path(name);
        fs::copy(path("trace/launch-1.capsule"), path("c.capsule")).unwrap();
        self
    }

    fn shrunk(self) -> Self {
        fs::remove_file(self.scratch.path("c.capsule")).unwrap();
        self.cufault(&["shrink", "trace", "-o", "c.capsule"]).exits(0);
        self
    }

    fn cufault(&self, words: &[&str]) -> Ran {
        self.scratch.cufault(&[&[words[0], "--device", self.device], &words[1..]].concat())
    }

    fn test(&self, keys: &str) -> Ran {
        self.scratch.write("cufault.toml", &format!("{TEST}{keys}\n"));
        self.cufault(&["test", "--junit", "junit.xml"])
    }

    fn test_fix(&self, body: &str, keys: &str) -> Ran {
        self.scratch.write("k.ptx", &kernel(body));
        self.test(&format!("module = 'k.ptx'\n{keys}"))
    }

    fn replay(&self, options: &[&str]) -> Ran {
        self.cufault(&[&["replay", "c.capsule", "--json", "replay.json"], options].concat())
    }
}

fn only_an_honest_fix_passes(project: &Project) {
    let guarded = |more: &str| format!("{GUARD} {more} {COPY}");
    let ends = "sub.u32 %t, %n, 1; rem.u32 %t, %i, %t; setp.ne.u32 %p, %t, 0; @%p ret;";
    for (body, coverage) in [
        (String::new(), "touches none of 800 bytes"),
        (format!("setp.ne.u32 %p, %n, 0; @%p ret; {COPY}"), "touches none of 800 bytes"),
        (format!("shr.u32 %n, %n, 1; {GUARD} {COPY}"), "writes 400 of 800 bytes, within 0..400"),
        (guarded(ends), "writes 8 of 800 bytes, within 0..800"),
        (
            guarded("and.b32 %t, %i, 1; setp.ne.u32 %p, %t, 0; @%p ret;"),
            "writes 400 of 800 bytes, within 0..796",
        ),
        // As many stores as before, to half as many places.
        (
            guarded("or.b32 %t, %i, 1; mad.wide.u32 %to, %t, 4, %out;"),
            "writes 400 of 800 bytes, within 4..800",
        ),
        (
            format!("{GUARD} ld.volatile.global.u32 %v, [%to];"),
            "reads within 0..800 of 800 bytes, and writes none",
        ),
    ] {
        let ran =
            project.test_fix(&body, "").exits(1).says("FAILED: expected clean, no fault, but it");
        ran.says(&format!("`target`: {coverage}; the recorded launch wrote 800 in bounds"))
            .says("if that is meant, add `writes-less = [");
    }
    let reversed = "sub.u32 %t, %n, %i; mad.wide.u32 %to, %t, 4, %out; sub.u64 %to, %to, 4;";
    for body in [guarded(""), guarded(reversed)] {
        let ran = project.test_fix(&body, "").exits(0).says("test t ... ok: clean");
        ran.says("\n  coverage: `target`: writes all of 800 bytes;");
    }
    assert!(project.scratch.read("junit.xml").contains("`target`: writes all of 800 bytes"));
}

#[test]
fn a_fix_that_writes_less_fails_its_test() {
    only_an_honest_fix_passes(&Project::of("cpu", COPY, ["200", "200"]));
}

#[test]
fn a_shrunk_capsule_is_compared_beyond_its_own_blocks() {
    only_an_honest_fix_passes(&Project::of("cpu", COPY, ["200", "200"]).shrunk());
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_counts_the_same_bytes() {
    let project = Project::of("gpu", COPY, ["200", "200"]);
    only_an_honest_fix_passes(&project);
    only_an_honest_fix_passes(&project.shrunk());
}

#[test]
fn a_fix_may_end_an_overlap() {
    // The spare threads wrap around, and write the first elements a second time.
    let wrapping = format!("rem.u32 %t, %i, %n; mad.wide.u32 %to, %t, 4, %out; {COPY}");
    let project = Project::of("cpu", &wrapping, ["200", "200"]);
    project.test_fix(&format!("{GUARD} {wrapping}"), "").exits(0);
}

#[test]
fn a_bin_that_only_refused_loads_chose_is_not_missed() {
    let count =
        "ld.global.u32 %v, [%from]; mad.wide.u32 %to, %v, 4, %out; red.global.add.u32 [%to], 1;";
    let project = Project::of("cpu", count, ["200", "16"]);
    let ran = project.test_fix(&format!("{GUARD} {count}"), "").exits(0);
    ran.says("writes 4 of 64 bytes, within 4..8; the recorded launch wrote 4 in bounds");
}

#[test]
fn the_manifest_says_where_less_is_meant() {
    let (project, fixed) = (Project::of("cpu", COPY, ["200", "256"]), format!("{GUARD} {COPY}"));
    let ran = project.test_fix(&fixed, "").exits(1).says("`writes-less = [\"target\"]`");
    ran.says("writes 800 of 1024 bytes, within 0..800; the recorded launch wrote 1024 in bounds");
    assert!(project.scratch.read("junit.xml").contains("failures=\"1\""));
    project.test_fix(&fixed, "writes-less = ['source']").exits(1);
    // Less is not nothing.
    project.test_fix("", "writes-less = ['target']").exits(1).says("no longer writes anything");
    for name in ["target", "*"] {
        let ran = project.test_fix(&fixed, &format!("writes-less = ['{name}']")).exits(0);
        ran.says("ok: clean though it writes less than the recorded launch did");
    }
}

#[test]
fn doing_nothing_is_no_fix_even_if_no_write_was_in_bounds() {
    let project = Project::of("cpu", "st.global.u32 [%out+800], %n;", ["200", "200"]);
    project.test_fix("", "").exits(1).says("no longer writes anything").says("= [\"*\"]");
    project.test_fix("st.global.u32 [%out+796], %n;", "").exits(0);
}

#[test]
fn a_replay_that_writes_less_says_so_and_keeps_its_status() {
    let project = Project::demo("oversized-stride");
    let ran = project.replay(&["--set", "rows=1"]).exits(0).says("coverage: `in`: reads within");
    ran.says("CPU device, but it writes less than the recorded launch did\n");
    let coverage = &project.scratch.json("replay.json")["coverage"];
    let range = json!({"start": 0, "end": 1 << 15});
    let out = json!({
        "name": "out", "size": 1 << 20, "touched": range, "written": range,
        "written_bytes": 1 << 15, "written_bytes_before": 2 << 15,
    });
    assert_eq!((&coverage["buffers"][1], &coverage["writes_less"]), (&out, &json!(true)));
}

#[test]
fn a_stride_that_is_put_right_passes_and_one_of_zero_does_not() {
    let project = Project::demo("oversized-stride").shrunk();
    project.test("set = ['stride=2048']").exits(0).says("`out`: writes all of 1048576 bytes");
    project.test("set = ['stride=0']").exits(1).says("`writes-less = [\"out\"]`");
}

#[test]
fn a_count_of_zero_is_no_fix_and_a_larger_buffer_is_one() {
    let project = Project::demo("undersized-allocation");
    project.test("set = ['count=0']").exits(1).says("no fault, but it no longer writes anything");
    project.test("set = ['out.size=9 KiB']").exits(0).says("`out`: writes 8240 of 9216 bytes");
    for name in ["1", "param1", "allocation2"] {
        project.replay(&["--set", &format!("{name}.size=0x2030")]).exits(0);
    }
    // `in` now lies over `out` at the recorded addresses.
    let both = project.replay(&["--set", "in.size=1MiB", "--set", "out.size=8240"]).exits(0);
    both.says("`in`: reads within 0..8240 of 1048576").says("`out`: writes all of 8240 bytes");
    project.replay(&["--set", "out.size=8232"]).exits(1);
    assert!(project.scratch.json("replay.json")["coverage"].is_null());
    for (text, complaint) in [
        ("out.size=0", "from 1 byte to 1 TiB"),
        ("out.size=2000GiB", "from 1 byte to 1 TiB"),
        ("out.size=-8", "`-8` is not a number such as"),
        ("out.size=", "is not a number such as"),
        ("count.size=8", "`count` does not point into a live buffer; choose from in, out"),
        ("other.size=8", "there is no buffer `other`; choose from in, out"),
    ] {
        project.replay(&["--set", text]).exits(125).says(complaint);
    }
}

#[test]
fn a_launch_with_nothing_to_compare_with_says_so() {
    let project = Project::demo("launch-config");
    let ran = project.replay(&["--set", "block=32", "--set", "grid=1"]).exits(0);
    ran.says("not compared: the recorded launch never ran").says("what it writes was not compared");
    let coverage = &project.scratch.json("replay.json")["coverage"];
    assert!(coverage["compared"] == false && coverage["writes_less"].is_null(), "{coverage}");
}
