mpirr_library(pmi_proxy USES mpirr_recording Boost::headers Threads::Threads)
