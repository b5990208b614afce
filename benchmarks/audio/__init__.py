"""mmload against torchaudio, on sound files."""
