"""Every route, with exactly the roles that may use it in the challenge that `World` builds."""

ROLES = ("anonymous", "outsider", "participant", "teammate", "other_organizer", "organizer")

ANYONE = frozenset(ROLES)
SIGNED_IN = ANYONE - {"anonymous"}
CREATORS = frozenset({"other_organizer", "organizer"})
TEAM = frozenset({"participant", "teammate"})
MEMBERS = TEAM | {"organizer"}
ORGANIZER = frozenset({"organizer"})
OWNER = frozenset({"participant"})
NOBODY = frozenset()

SHORTHAND = {
    "API": "/api/v1",
    "PHASE": "/challenges/{slug}/phases/{phase}",
    "CHALLENGE": "/challenges/{slug}",
    "ENTRY": "/submissions/{submission_id}",
}

TABLE = {
    ANYONE: """
        GET /
        GET /healthz
        GET /readyz
        GET /api/docs
        GET /api/openapi.json
        GET,POST /sign-in
        POST /sign-out
        GET,POST /sign-up
        GET,POST /verify-email
        GET,POST /forgot-password
        GET,POST /reset-password
        POST API /sign-up
        POST API /sign-in
        POST API /verify-email
        POST API /forgot-password
        POST API /reset-password
        GET API /challenges
        GET CHALLENGE
        GET CHALLENGE /pages/{name}
        GET CHALLENGE /overall
        GET CHALLENGE /announcements
        GET CHALLENGE /questions
        GET API CHALLENGE /announcements
        GET API CHALLENGE /questions
        GET API CHALLENGE
        GET API CHALLENGE /pages
        GET API CHALLENGE /pages/{name}
        GET API CHALLENGE /phases
        GET API CHALLENGE /overall
        GET PHASE
        GET PHASE /leaderboard
        GET PHASE /leaderboard/embed
        GET PHASE /analysis
        GET PHASE /analysis/head-to-head
        GET API PHASE
        GET API PHASE /manifest
        GET API PHASE /example
        GET API PHASE /layout
        GET API PHASE /interface.toml
        GET API PHASE /starter
        GET API PHASE /leaderboard
        GET API PHASE /leaderboard.csv
        GET API PHASE /leaderboard.json
        GET API PHASE /leaderboard.tex
        GET API PHASE /analysis
        GET API PHASE /analysis/head-to-head
        GET API PHASE /figures/{figure}.svg
        GET API PHASE /figures.zip
        OPTIONS API PHASE /uploads
    """,
    SIGNED_IN: """
        GET /account
        POST /account/tokens
        POST /account/password
        POST /account/email
        POST /account/delete
        GET API /account
        PUT API /account/password
        PUT API /account/email
        POST API /account/delete
        GET,POST API /account/tokens
        GET API /account/invitations
        POST /account/mail
        GET,PATCH API /account/mail
        POST CHALLENGE /questions
        POST API CHALLENGE /questions
        GET,POST CHALLENGE /team
        POST API CHALLENGE /team
        GET PHASE /submit
        GET PHASE /submissions
        GET API PHASE /submissions
        GET API PHASE /quota
    """,
    CREATORS: """
        GET,POST /new-challenge
        POST API /challenges
        POST API /challenge-definitions
    """,
    OWNER: """
        POST /account/tokens/{token_id}/revoke
        DELETE API /account/tokens/{token_id}
        HEAD,PATCH,DELETE API PHASE /uploads/{upload_id}
    """,
    OWNER | ORGANIZER: """
        POST CHALLENGE /questions/{question_id}/delete
        DELETE API CHALLENGE /questions/{question_id}
    """,
    TEAM: """
        POST PHASE /submit
        POST CHALLENGE /team/edit
        POST CHALLENGE /team/invitations
        POST CHALLENGE /team/terms
        POST CHALLENGE /team/leave
        GET,PUT API CHALLENGE /team
        POST API CHALLENGE /team/invitations
        POST API CHALLENGE /team/terms
        POST API CHALLENGE /team/leave
        POST API PHASE /submissions
        POST API PHASE /uploads
    """,
    MEMBERS: """
        POST CHALLENGE /invitations/{invitation_id}/cancel
        DELETE API CHALLENGE /invitations/{invitation_id}
        GET API PHASE /downloads
        GET API PHASE /downloads/{download_id}
        GET ENTRY
        GET ENTRY /compare
        GET API ENTRY /compare
        GET API ENTRY /standing
        POST ENTRY /final
        POST ENTRY /withdraw
        POST ENTRY /paper
        GET API ENTRY
        POST API ENTRY /final
        POST API ENTRY /withdraw
        GET,PUT API ENTRY /paper
        GET API ENTRY /archive
        GET API ENTRY /image
        GET API ENTRY /logs
    """,
    ORGANIZER: """
        GET,POST CHALLENGE /manage
        POST CHALLENGE /manage/publish
        GET,POST CHALLENGE /manage/pages
        POST CHALLENGE /manage/pages/{name}/delete
        GET,POST CHALLENGE /manage/organizers
        GET,POST CHALLENGE /manage/definition
        GET,POST CHALLENGE /manage/results
        GET,POST CHALLENGE /manage/new-phase
        GET CHALLENGE /audit
        POST CHALLENGE /announcements
        GET,POST CHALLENGE /announcements/{announcement_id}
        POST CHALLENGE /announcements/{announcement_id}/delete
        GET,POST CHALLENGE /questions/{question_id}/answer
        POST API CHALLENGE /announcements
        PUT,DELETE API CHALLENGE /announcements/{announcement_id}
        PUT API CHALLENGE /questions/{question_id}/answer
        GET CHALLENGE /teams
        POST CHALLENGE /invitations
        POST CHALLENGE /teams/{team_id}/status
        POST CHALLENGE /teams/{team_id}/edit
        POST CHALLENGE /teams/{team_id}/members/{user_id}/remove
        POST CHALLENGE /manage/delete
        PATCH,DELETE API CHALLENGE
        GET,PUT API CHALLENGE /definition
        PUT,DELETE API CHALLENGE /pages/{name}
        GET API CHALLENGE /organizers
        PUT,DELETE API CHALLENGE /organizers/{name}
        GET API CHALLENGE /audit
        GET API CHALLENGE /export
        GET API CHALLENGE /site.zip
        GET,PUT API CHALLENGE /retention
        POST API CHALLENGE /phases
        GET,POST API CHALLENGE /invitations
        GET API CHALLENGE /teams
        PUT API CHALLENGE /teams/{team_id}
        PUT API CHALLENGE /teams/{team_id}/status
        DELETE API CHALLENGE /teams/{team_id}/members/{user_id}
        GET,POST PHASE /settings
        POST PHASE /close
        POST PHASE /rejected-archives/delete
        POST PHASE /reveal
        GET,POST PHASE /setup
        GET,POST PHASE /versions
        GET PHASE /versions/{number}
        POST PHASE /versions/{number}/confirm-labels
        POST PHASE /versions/{number}/discard
        POST PHASE /versions/{number}/switch
        POST PHASE /downloads
        POST PHASE /downloads/{download_id}/delete
        GET PHASE /analysis/bland-altman
        GET PHASE /analysis/data
        POST PHASE /analysis/data/case-table
        POST PHASE /analysis/data/case-table/remove
        POST PHASE /analysis/data/scans
        POST PHASE /analysis/data/scans/remove
        PUT,DELETE API PHASE /case-table
        GET,POST,DELETE API PHASE /scans
        GET ENTRY /viewer
        GET API ENTRY /viewer/errors.nii.gz
        GET API ENTRY /viewer/picture.png
        GET API ENTRY /viewer/scan.nii.gz
        GET PHASE /analysis/data
        POST PHASE /analysis/data/case-table
        POST PHASE /analysis/data/case-table/remove
        POST PHASE /analysis/data/scans
        POST PHASE /analysis/data/scans/remove
        POST PHASE /delete
        PATCH,DELETE API PHASE
        POST API PHASE /close
        POST API PHASE /reveal
        GET API PHASE /survey
        GET,POST API PHASE /versions
        GET API PHASE /versions/{number}
        POST API PHASE /versions/{number}/confirm-labels
        POST API PHASE /versions/{number}/discard
        POST API PHASE /versions/{number}/switch
        POST API PHASE /downloads
        DELETE API PHASE /downloads/{download_id}
        GET API PHASE /identical
        DELETE API PHASE /rejected-archives
        GET API PHASE /report
        GET API PHASE /analysis/bland-altman
        PUT,DELETE API PHASE /case-table
        GET,POST,DELETE API PHASE /scans
        GET ENTRY /viewer
        GET API ENTRY /viewer/errors.nii.gz
        GET API ENTRY /viewer/picture.png
        GET API ENTRY /viewer/scan.nii.gz
        GET,POST PHASE /containers
        POST PHASE /containers/scans
        GET,POST API PHASE /hidden-scans
        POST ENTRY /run-again
        POST API ENTRY /run-again
        POST ENTRY /disqualify
        POST ENTRY /restore
        POST API ENTRY /disqualify
        POST API ENTRY /restore
    """,
    # For the server's operators, for the one invited, or switched off.
    NOBODY: """
        POST CHALLENGE /invitations/{invitation_id}/accept
        POST API CHALLENGE /invitations/{invitation_id}/accept
        GET /metrics
        GET /operations
        POST /operations/jobs/{job_id}/retry
        GET /sign-in/oidc
        GET /sign-in/oidc/callback
        POST /account/oidc
    """,
}

ALLOWED = {
    (method, "".join(SHORTHAND.get(word, word) for word in words)): roles
    for roles, lines in TABLE.items()
    for methods, *words in map(str.split, lines.strip().splitlines())
    for method in methods.split(",")
}
