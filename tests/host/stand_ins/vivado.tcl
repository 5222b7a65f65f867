# Runs a script as `vivado -source SCRIPT -tclargs ...` would, and prints each of Vivado's commands
# in place of running it. A command that is not listed here is an error.
proc stand_in {name result} {
  proc $name args "puts \[join \[list $name {*}\$args\] |\]; $result"
}

namespace eval ipx {}
foreach name {
  add_files apply_bd_automation assign_bd_address close_project connect_bd_intf_net connect_bd_net
  create_bd_design create_project launch_runs package_xo save_bd_design set_property
  update_compile_order update_ip_catalog validate_bd_design wait_on_run
  ipx::associate_bus_interfaces ipx::check_integrity ipx::create_xgui_files ipx::package_project
  ipx::save_core ipx::update_checksums
} {
  stand_in $name {}
}
foreach name {
  create_bd_cell current_fileset current_project get_bd_intf_pins get_bd_pins get_board_parts
  get_files get_ipdefs get_runs make_wrapper
  ipx::add_register_parameter ipx::current_core ipx::get_address_blocks ipx::get_memory_maps
} {
  stand_in $name {lindex $args end}
}
stand_in ipx::add_register {lindex $args 0}
stand_in ipx::get_bus_interfaces {lindex $args 0}
stand_in ipx::get_bus_parameters {}
stand_in ipx::add_bus_parameter {join [lreverse $args] .}
set properties [list PROGRESS 100% DIRECTORY . STATS.WNS $::env(SLACK) STATS.WHS $::env(HOLD_SLACK)]
stand_in get_property {dict get $::properties [lindex $args 0]}

set argv [lassign $argv script]
source $script
