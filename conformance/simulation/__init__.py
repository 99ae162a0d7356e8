"""Compares the simulator with real Skyvern, on generated workflows and cases.

The workflows come in families:

    core      Requests, nested loops, branches, failure flags, code and odd values. At most 2% may be unknown.
    browser   The browser blocks and task_v2, on a loopback site.
    files     Parsers, PDFs, exports, downloads and uploads.
    services  Email, approvals, prompts, triggers, sheets, inboxes, searches, wait and terminate.
    mixed     Those three in one workflow. Of these four families together, at most 5% may be unknown.

Each family's blocks stand in the core's loops and branches, and later requests send what they yield. A generator
decides beforehand what the outside world does: a site, a scripted model, a mail server, a person and a stand-in for S3,
all on loopback. The simulator's case says only that. Skyvern's process can reach no other host, and does not ask DNS
about recipients.

It compares the outcome, the path, each execution's status and output, the HTTP requests, each email's recipients,
subject and body, each text_prompt's prompt, and the parameters of each triggered run. A simulation counts as unknown if
its outcome or a part of a request is. The report says how often each type of block ran, and how it ended.

Cut a wrong workflow down, and add it to tests/workflow/simulation/runs/, where each is a test. To generate another type
of block, add a function to its family's module. The generators and the table of block types have the same authors, so
they can share a blind spot. Two faults are known: a credential that a case leaves out is taken as given, and a
trigger's payload with `| json` among other text is refused as an error even where the run would pass over that failure.

Every type of block starts on the engine, but these paths were only read in Skyvern's source:

- google_sheets_read, google_sheets_write, email_inbox and web_search never complete, since they need a vendor's
  account. That leaves out a success, the service's errors, and the test of rows against `column_mapping`.
- send_email: Gmail, a server that AWS secrets name, HTML bodies, and the DNS test of a recipient's domain.
- workflow_trigger: a browser session that the request for the run gives, and a stored credential in the payload.
- file_upload and file_download: Azure, Google Drive and SFTP, beyond their refusals before connecting.
- Parsers and pdf_fill: OCR, a PDF with no form fields, a download from Google Drive, and reading back an s3:// URI or
  an uploaded file's id.
- Browser blocks: any engine but the default, a real model, one-time codes, a password manager, cached scripts, a
  cancellation, and a run that is given a session or a saved profile.
"""
