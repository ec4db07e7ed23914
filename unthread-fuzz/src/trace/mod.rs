//! A run as text, HTML or Perfetto's JSON.
