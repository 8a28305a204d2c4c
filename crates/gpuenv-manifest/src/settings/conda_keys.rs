//! The settings of conda and mamba that do not change what gpuenv does.
//!
//! Scripts set them, and the file is shared with those tools, so `config` edits and shows them.
//! Each constant holds names, with spaces between them.

pub(super) const SCALARS: &str = "\
    add_anaconda_token add_binstar_token allow_conda_downgrades allow_cycles \
    allow_non_channel_urls allow_softlinks always_softlink anaconda_anon_usage anaconda_upload \
    auto_activate auto_activate_base auto_stack auto_update_conda binstar_upload clobber console \
    debug default_activation_env default_python default_threads deps_modifier enable_private_envs \
    env_prompt environment_specifier envvars_force_uppercase execute_threads experimental_solver \
    extra_safety_checks extract_threads fetch_threads force_32bit force_reinstall force_remove \
    json no_lock no_plugins non_admin_enabled notify_outdated_conda number_channel_notices \
    path_conflict pip_interop_enabled prefix_data_interoperability protect_frozen_envs quiet \
    remote_backoff_factor remote_connect_timeout_secs remote_max_retries repodata_threads \
    repodata_use_zst report_errors restore_free_channel rollback_enabled root_prefix \
    safety_checks sat_solver self_update separate_format_cache shortcuts show_banner \
    show_channel_urls signing_metadata_url_base solver_ignore_timestamps ssl_no_revoke \
    trace unsatisfiable_hints unsatisfiable_hints_check_depth update_dependencies update_modifier \
    use_index_cache use_local use_lockfiles use_only_tar_bz2 use_pip use_uv verbose verbosity \
    verify_threads";

pub(super) const LISTS: &str = "\
    aggressive_update_packages experimental export_platforms list_fields migrated_channel_aliases \
    preview repodata_fns shortcuts_only subdirs track_features";

pub(super) const TABLES: &str = "\
    conda_build migrated_custom_channels override_virtual_packages plugins";

const OFF: &[&str] = &["false", "no", "off", "0"];

/// Those that change what conda installs, each with the values at which it changes nothing.
pub(super) const UNSUPPORTED: [(&str, &[&str]); 15] = [
    (
        "aggressive_update_packages",
        &[r#"["ca-certificates","certifi","openssl"]"#],
    ),
    ("deps_modifier", &["not_set"]),
    ("force_32bit", OFF),
    ("force_reinstall", OFF),
    ("force_remove", OFF),
    ("override_virtual_packages", &[]),
    ("path_conflict", &["clobber", "warn"]),
    ("restore_free_channel", OFF),
    ("signing_metadata_url_base", &[]),
    ("subdirs", &[]),
    ("track_features", &[]),
    ("update_dependencies", OFF),
    (
        "update_modifier",
        &[
            "update_specs",
            "freeze_installed",
            "specs_satisfied_skip_solve",
        ],
    ),
    ("use_local", OFF),
    ("use_only_tar_bz2", OFF),
];
