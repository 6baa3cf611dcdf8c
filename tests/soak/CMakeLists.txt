# Not a CTest test: it must run inside tools/lab or tools/netlab. See docs/labs.md.
add_executable(soak cluster.cpp faults.cpp main.cpp sender.cpp target.cpp worker.cpp)
target_link_libraries(soak PRIVATE zcube_lab_support)
