//! Machine code for Intel Gen9 and Gen12LP.
