mpirr_library(doctor USES mpirr_launcher)

add_executable(mpirr-mpi-trial trial/mpi_trial.cc)
target_link_libraries(mpirr-mpi-trial PRIVATE ${CMAKE_DL_LIBS})
mpirr_part(mpirr-mpi-trial)
