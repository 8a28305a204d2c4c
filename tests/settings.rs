//! Settings that mean to gpuenv what they mean to conda.

use serde_json::{Value, json};

use crate::support::{package::package, sandbox::Sandbox};

/// The root's file stands for an administrator's, since the user's is stronger.
fn sandbox_with_files(administrators: &str, users: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("GPUENV_CHANNEL_ALIAS", "file://{root}");
    sandbox.write("root/.condarc", sandbox.expand(administrators));
    sandbox.write("home/.condarc", sandbox.expand(users));
    sandbox
}

fn shown(sandbox: &Sandbox, key: &str) -> Value {
    sandbox.ok(&format!("config show --json {key}")).json()[key].clone()
}

#[test]
fn a_final_setting_outranks_stronger_files_and_variables() {
    for text in [
        "channels: #!final\n  - approved\n",
        "channels: [approved]  #!final\n",
        "channels: [\n  approved\n] #!final\n",
        "  offline: false\n  channels: #!final\n    - approved\n",
    ] {
        let mut sandbox = sandbox_with_files(text, "channels: [other]\n");
        sandbox.set("CONDA_CHANNELS", "another");
        assert_eq!(shown(&sandbox, "channels"), json!(["approved"]), "{text}");
    }
}

#[test]
fn a_final_entry_of_a_table_leaves_the_others_open() {
    let sandbox = sandbox_with_files(
        "custom_channels:\n  a: /fixed #!final\n  b: /weak\n",
        "custom_channels: {a: /mine, b: /mine}\n",
    );
    let expected = json!({"a": "/fixed", "b": "/mine"});
    assert_eq!(shown(&sandbox, "custom_channels"), expected);
}

#[test]
fn items_marked_top_and_bottom_keep_their_places() {
    let sandbox = sandbox_with_files(
        "channels:\n  - first #!top\n  - last #!bottom\n  - weak\n",
        "channels: [last, mine]\n",
    );
    let expected = json!(["first", "mine", "weak", "last"]);
    assert_eq!(shown(&sandbox, "channels"), expected);
}

#[test]
fn an_edit_keeps_the_marks() {
    let sandbox = sandbox_with_files("", "channels: #!final\n  - a #!top\n");
    sandbox.ok("config append channels b");
    let expected = "channels: #!final\n- a #!top\n- b\n";
    assert_eq!(sandbox.read("home/.condarc"), expected);
}

fn sandbox_with_final_channels() -> Sandbox {
    let sandbox = sandbox_with_files("channels: [approved] #!final\n", "");
    sandbox.publish("approved", &[package("a-1-0")]);
    sandbox.publish("other", &[package("a-2-0")]);
    sandbox
}

#[test]
fn no_flag_or_file_adds_to_final_channels() {
    let sandbox = sandbox_with_final_channels();
    sandbox.write(
        "e.yml",
        "channels: [other, nodefaults]\ndependencies: [a]\n",
    );
    for words in ["-c other a", "--override-channels -c other a", "-f e.yml"] {
        let plan = sandbox.ok(&format!("create -d --json {words}"));
        assert_eq!(plan.warns_of("final-setting").linked(), ["a-1-0"]);
    }
}

#[test]
fn no_spec_adds_to_final_channels() {
    sandbox_with_final_channels()
        .fails("create -d --json other::a")
        .has_error("forbidden")
        .mentions("#!final");
}

#[test]
fn no_flag_lifts_a_final_priority() {
    let sandbox = sandbox_with_files("channel_priority: strict #!final\n", "channels: [x, y]\n");
    sandbox.publish("x", &[package("a-1-0")]);
    sandbox.publish("y", &[package("a-2-0")]);
    let plan = sandbox.ok("create -d --json --no-channel-priority a");
    assert_eq!(plan.warns_of("final-setting").linked(), ["a-1-0"]);
}

#[test]
fn no_flag_lifts_final_pins() {
    let sandbox = sandbox_with_files("pinned_packages: [a=1] #!final\n", "channels: [x]\n");
    sandbox.publish("x", &[package("a-1-0"), package("a-2-0")]);
    let plan = sandbox.ok("create -d --json --no-pin a");
    assert_eq!(plan.linked(), ["a-1-0"]);
}

/// The environment `env` has a channel of its own, which alone has `b`.
fn sandbox_with_an_environments_file() -> Sandbox {
    let sandbox = sandbox_with_files("", "channels: [common]\n");
    sandbox.publish("common", &[package("a-1-0")]);
    sandbox.publish("own", &[package("b-1-0")]);
    sandbox.ok("create -y -p env a");
    sandbox.write("env/.condarc", "channels: [own]\n");
    sandbox
}

#[test]
fn the_target_environments_own_file_counts() {
    let sandbox = sandbox_with_an_environments_file();
    sandbox.ok("install -y -p env b");
    assert_eq!(sandbox.installed("env"), ["a-1-0", "b-1-0"]);
}

#[test]
fn the_active_environments_file_does_not_count_for_another() {
    let mut sandbox = sandbox_with_an_environments_file();
    sandbox.set("CONDA_PREFIX", "{root}/env");
    sandbox
        .fails("create -y --json -p second b")
        .has_error("not-found");
}

#[test]
fn the_file_of_condas_active_base_counts_for_every_environment() {
    let mut sandbox = sandbox_with_an_environments_file();
    sandbox.write("env/condabin/conda", "");
    sandbox.set("CONDA_PREFIX", "{root}/env");
    sandbox.ok("create -y -p second b");
    assert_eq!(sandbox.installed("second"), ["b-1-0"]);
}

#[test]
fn a_new_environment_goes_into_the_first_folder_that_can_hold_it() {
    let condarc = "channels: [x]\nenvs_dirs:\n  - {root}/file/envs\n  - {root}/mine\n";
    let sandbox = sandbox_with_files("", condarc);
    // Not even root can make a folder below a file.
    sandbox.write("file", "");
    sandbox.publish("x", &[package("a-1-0")]);
    sandbox.ok("create -y -n new a");
    assert_eq!(sandbox.installed("mine/new"), ["a-1-0"]);
}

#[test]
fn the_prompt_can_be_left_alone() {
    let sandbox = Sandbox::with(&[package("a-1-0")]);
    sandbox.ok("create -y -n work a");
    let changes_prompt = || {
        sandbox
            .ok("shell activate --shell bash work")
            .stdout
            .contains("PS1=")
    };
    assert!(changes_prompt());
    sandbox.ok("config --set changeps1 no");
    assert!(!changes_prompt());
}

#[test]
fn condas_own_settings_are_written_as_conda_writes_them() {
    let sandbox = Sandbox::new();
    sandbox.ok("config --set auto_activate_base False --set remote_max_retries 1");
    sandbox.ok("config --set solver libmamba --add pkgs_dirs /pkgs");
    let expected =
        "auto_activate_base: false\nremote_max_retries: 1\nsolver: libmamba\npkgs_dirs:\n- /pkgs\n";
    assert_eq!(sandbox.read("home/.condarc"), expected);
    assert_eq!(shown(&sandbox, "solver"), "libmamba");
}

#[test]
fn an_odd_value_of_condas_own_setting_is_no_error() {
    let sandbox = sandbox_with_files("", "sat_solver: [a]\nplugins: {a: {b: c}}\noffline: yes\n");
    assert_eq!(shown(&sandbox, "offline"), true);
}

#[test]
fn pkgs_main_is_found_on_a_mirror() {
    for (condarc, channel) in [
        ("channel_alias: file://{root}/m", "pkgs/main"),
        (
            "custom_channels:\n  pkgs/main: file://{root}/m",
            "pkgs/main",
        ),
        (
            "default_channels:\n- file://{root}/m/pkgs/main",
            "pkgs/main",
        ),
        (
            "channel_alias: file://{root}/m\ndefault_channels: [pkgs/main]",
            "defaults",
        ),
        (
            "custom_channels:\n  pkgs/main: file://{root}/m\n  pkgs/r: file://{root}/m",
            "defaults",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("root/.condarc", "channel_alias: file:///nowhere\n");
        sandbox.write("home/.condarc", sandbox.expand(condarc));
        sandbox.publish("m/pkgs/main", &[package("a-1-0")]);
        sandbox.publish("m/pkgs/r", &[]);
        let plan = sandbox.ok(&format!(
            "create -d --json --override-channels -c {channel} a"
        ));
        assert_eq!(plan.linked(), ["a-1-0"], "{condarc}");
    }
}

#[test]
fn local_is_the_folder_of_conda_build() {
    let mut sandbox = sandbox_with_files("", "channels: [x]\n");
    sandbox.publish("x", &[package("a-1-0")]);
    sandbox.publish("built", &[package("a-2-0")]);
    sandbox.set("CONDA_BLD_PATH", "{root}/built");
    let plan = sandbox.ok("create -d --json -c local a");
    assert_eq!(plan.linked(), ["a-2-0"]);
}

#[test]
fn local_is_empty_where_nothing_was_built() {
    let sandbox = sandbox_with_files("", "channels: [x]\n");
    sandbox.publish("x", &[package("a-1-0")]);
    sandbox.publish("local", &[package("a-2-0")]);
    let plan = sandbox.ok("create -d --json -c local a");
    assert_eq!(plan.linked(), ["a-1-0"]);
    sandbox.fails("create -d local::a").mentions("conda-build");
}
