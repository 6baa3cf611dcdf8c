# One static library per layer, so that the linker holds dependencies to pointing down.
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(RDMA REQUIRED IMPORTED_TARGET libibverbs librdmacm)
pkg_check_modules(NETLINK REQUIRED IMPORTED_TARGET libnl-route-3.0)

function(zcube_layer name)
  cmake_parse_arguments(layer "" "" "SOURCES;USES" ${ARGN})
  add_library(${name} STATIC ${layer_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib)
  target_link_libraries(${name} PUBLIC ${layer_USES})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

zcube_layer(zcube_base
  SOURCES base/error.cpp base/folder.cpp base/fork_delay.cpp base/host_port.cpp base/ip_address.cpp
  USES absl::strings absl::str_format Threads::Threads)
zcube_layer(zcube_fabric
  SOURCES fabric/planner.cpp fabric/scheme.cpp
  USES absl::strings)
zcube_layer(zcube_core
  SOURCES core/balancer.cpp core/context.cpp core/control_stream.cpp core/core.cpp core/cutter.cpp core/directory.cpp
          core/introducer.cpp core/lanes.cpp core/path.cpp core/path_keeper.cpp core/region_map.cpp
          core/remote_regions.cpp core/requests.cpp core/secret.cpp core/send_queue.cpp
          core/sender.cpp core/session.cpp core/sprayer.cpp core/tallies.cpp core/target.cpp core/watchdog.cpp
  USES zcube_base zcube_fabric absl::btree absl::inlined_vector OpenSSL::Crypto)
zcube_layer(zcube_metrics
  SOURCES metrics/http.cpp metrics/json.cpp metrics/prometheus.cpp
  USES zcube_base nlohmann_json::nlohmann_json)
zcube_layer(zcube_gpu
  SOURCES gpu/copier.cpp gpu/cuda.cpp gpu/flusher.cpp gpu/gpu.cpp
  USES zcube_base absl::cleanup Threads::Threads ${CMAKE_DL_LIBS})
zcube_layer(zcube_wire
  SOURCES wire/acceptor.cpp wire/poller.cpp wire/port_sockets.cpp wire/socket.cpp wire/tcp/byte_io.cpp wire/tcp/staging.cpp
          wire/tcp/tcp_lane.cpp wire/tcp/tcp_wire.cpp wire/verbs/device.cpp wire/verbs/discovery.cpp
          wire/verbs/fork_safety.cpp wire/verbs/gid_table.cpp wire/verbs/lag.cpp wire/verbs/lifeline.cpp
          wire/verbs/loopback.cpp wire/verbs/pack_room.cpp wire/verbs/packer.cpp wire/verbs/queue_pair.cpp
          wire/verbs/registered_buffer.cpp wire/verbs/route.cpp wire/verbs/verbs_lane.cpp wire/verbs/verbs_memory.cpp
          wire/verbs/verbs_wire.cpp
  USES zcube_base zcube_gpu absl::cleanup PkgConfig::RDMA)
zcube_layer(zcube_settings
  SOURCES engine/fabric_file.cpp engine/pci.cpp engine/placement.cpp engine/settings.cpp engine/settings_file.cpp
          engine/bond.cpp engine/secret_files.cpp
  USES zcube_base zcube_fabric absl::cleanup tomlplusplus::tomlplusplus)
zcube_layer(zcube_engine
  SOURCES engine/cache.cpp engine/driver.cpp engine/engine.cpp engine/event_queue.cpp engine/fork_guard.cpp
          engine/host_memory.cpp engine/links.cpp engine/listening.cpp engine/log.cpp engine/metrics_endpoint.cpp
          engine/name_lookups.cpp engine/network.cpp engine/ports.cpp engine/registry.cpp engine/switchboard.cpp
          engine/ticket.cpp
  USES zcube_core zcube_metrics zcube_settings zcube_wire PkgConfig::NETLINK Threads::Threads)
target_sources(zcube_wire PRIVATE wire/dpdk/loader.cpp)
target_sources(zcube_settings PRIVATE engine/dpdk_settings.cpp)
target_sources(zcube_engine PRIVATE engine/dpdk_ports.cpp engine/netlink.cpp engine/standard_error.cpp)
add_subdirectory(wire/dpdk)

add_library(zcube_api OBJECT api/api.cpp api/blocks.cpp api/segments.cpp api/status.cpp api/transfers.cpp)
target_link_libraries(zcube_api PUBLIC zcube_engine)

add_library(zcube SHARED)
add_library(zcube::zcube ALIAS zcube)
target_link_libraries(zcube PRIVATE zcube_api)
target_include_directories(zcube PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# nodelete: a name lookup may still be running on its own thread when the caller unloads the library.
target_link_options(zcube PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map
                                  LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(zcube PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                       LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/zcube)
install(TARGETS zcube EXPORT zcube)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/zcube TYPE INCLUDE)
install(EXPORT zcube NAMESPACE zcube:: FILE zcubeConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(zcubeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/zcubeConfigVersion.cmake DESTINATION ${package_dir})
file(RELATIVE_PATH headers_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(api/zcube.pc.in zcube.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/zcube.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
