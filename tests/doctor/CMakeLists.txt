add_executable(doctor_test
  diagnosis_test.cpp limit_checks_test.cpp port_checks_test.cpp protocol_test.cpp quoting_test.cpp)
target_link_libraries(doctor_test PRIVATE zcube_doctor_logic GTest::gtest_main)
add_test(NAME doctor COMMAND doctor_test)
add_test(NAME doctor_command
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/command_test.sh $<TARGET_FILE:zcube_command> $<TARGET_FILE_DIR:cuda_stand_in>)
add_test(NAME doctor_names COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/names_test.sh $<TARGET_FILE:zcube_command>)
set_tests_properties(doctor doctor_command doctor_names PROPERTIES LABELS quick TIMEOUT 180)
set_tests_properties(doctor_names PROPERTIES SKIP_RETURN_CODE 77)
