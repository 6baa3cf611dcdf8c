add_executable(load_bench first_write.cpp fleet.cpp growth.cpp main.cpp overload.cpp stalls.cpp storm.cpp turns.cpp)
target_link_libraries(load_bench PRIVATE zcube_lab_support)
add_dependencies(load_bench lab_peer)
