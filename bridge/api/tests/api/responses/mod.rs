mod reading;
mod store;
mod writing;
