# Runs a script with the commands of Vitis HLS replaced by ones that print their arguments.
foreach name {
  open_project set_top open_solution set_part create_clock config_compile config_op
  csim_design csynth_design cosim_design export_design
} {
  interp alias {} $name {} show $name
}

proc show {args} {
  puts $args
}

proc add_files {args} {
  set path [lsearch -inline $args *.cpp]
  if {![file exists $path]} {
    error "no file $path in [pwd]"
  }
  show add_files $path
}

source [lindex $argv 0]
